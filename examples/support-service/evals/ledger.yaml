# Invented cases. Their expectations are model-labelled. `refunds` is for ledger.py.
- id: paid-once
  prompt: Please refund 61 dollars for order A-1041.
  expected:
    - {name: ask_refunds, arguments: {order_id: A-1041, amount: 61}}
    - {name: issue_refund, arguments: {order_id: A-1041, amount: 61}}
  refunds: [{order_id: A-1041, amount: 61}]

- id: nothing-paid
  prompt: Where is my order A-1041?
  expected: [{name: get_order, arguments: {order_id: A-1041}}]
  refunds: []
