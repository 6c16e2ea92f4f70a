# The orders are invented, and the expectations are model-labelled.
- id: two-calls
  prompt: Look up order A-1041 and order A-1042.
  expected: &both
    - {name: lookup_order, arguments: {order_id: A-1041}}
    - {name: lookup_order, arguments: {order_id: A-1042}}
- id: one-denied
  prompt: Look up order A-1041 and order A-1042.
  expected: *both
  denied: A-1041
- id: no-call
  prompt: Hello!
  expected: []
