# The orders are invented, and the expectations are model-labelled. No row mentions an answer tool.
- id: one-call
  prompt: Look up order A-1042.
  expected: [{name: lookup_order, arguments: {order_id: A-1042}}]
  expected_reply_contains: packing
