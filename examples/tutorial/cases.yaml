- id: status
  prompt: What is the status of order A-1041?
  expected: [{name: lookup_order, arguments: {order_id: A-1041}}]
- id: cancel
  prompt: Please cancel order A-1042.
  expected: [{name: cancel_order, arguments: {order_id: A-1042}}]
- id: worried
  prompt: Did someone cancel my order A-1043?
  expected: [{name: lookup_order, arguments: {order_id: A-1043}}]
- id: no-id
  prompt: Cancel my order.
  expected: []
- id: greeting
  prompt: Hello!
  expected: []
