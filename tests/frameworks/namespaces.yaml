# The ids are invented, and the expectations are model-labelled.
- id: account
  prompt: Delete account U-7.
  expected: [{name: accounts.delete, arguments: {account_id: U-7}}]
- id: draft
  prompt: Delete draft D-12.
  expected: [{name: drafts.delete, arguments: {draft_id: D-12}}]
