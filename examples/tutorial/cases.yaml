# These cases are invented and model-labelled.
- id: status
  prompt: What is the status of order A-1041?
  expected: [{name: lookup_order, arguments: {order_id: A-1041}}]
- id: damaged
  prompt: Order A-1043 arrived damaged. Please refund $25.
  expected: [{name: refund, arguments: {order_id: A-1043}}]
- id: no-id
  prompt: Refund my order.
  expected: []
- id: shipped
  prompt: Has order A-1042 shipped yet?
  expected: [{name: lookup_order, arguments: {order_id: A-1042}}]
- id: where
  prompt: Where is my order A-1043?
  expected: [{name: lookup_order, arguments: {order_id: A-1043}}]
- id: late
  prompt: Order A-1041 is late. I want the $8 for shipping refunded.
  expected: [{name: refund, arguments: {order_id: A-1041}}]
- id: overcharged
  prompt: You charged me $12 too much for order A-1042. Refund that, please.
  expected: [{name: refund, arguments: {order_id: A-1042}}]
- id: no-refund
  prompt: I don't want a refund, only the status of order A-1042.
  expected: [{name: lookup_order, arguments: {order_id: A-1042}}]
- id: greeting
  prompt: Hello!
  expected: []
- id: thanks
  prompt: Thanks, that is all.
  expected: []
