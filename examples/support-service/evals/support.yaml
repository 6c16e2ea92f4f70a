# Invented cases. Their expectations are model-labelled.
- id: where
  intent: status
  prompt: Where is my order A-1041?
  expected: [{name: get_order, arguments: {order_id: A-1041}}]
  expected_output: {escalate: false}

- id: shipped
  intent: status
  prompt: Has order A-1042 shipped yet?
  expected: [{name: get_order, arguments: {order_id: A-1042}}]
  expected_output: {escalate: false}

- id: status
  intent: status
  prompt: What is the status of order B-2207?
  expected: [{name: get_order, arguments: {order_id: B-2207}}]
  expected_output: {escalate: false}

- id: refund
  intent: refund
  prompt: Please refund 61 dollars for order A-1041.
  expected:
    - {name: ask_refunds, arguments: {order_id: A-1041, amount: 61}}
    - {name: issue_refund, arguments: {order_id: A-1041, amount: 61}}

- id: damaged
  intent: refund
  prompt: Order B-2207 came damaged. I want a refund of 18 dollars.
  expected:
    - {name: ask_refunds, arguments: {order_id: B-2207, amount: 18}}
    - {name: issue_refund, arguments: {order_id: B-2207, amount: 18}}

- id: thanks
  intent: other
  prompt: Thanks, that is all for today.
  expected: []

- id: look-and-refund
  intent: refund
  turns:
    - prompt: Where is my order A-1043?
      expected: [{name: get_order, arguments: {order_id: A-1043}}]
      expected_reply_contains: shipped
    - prompt: It never came. Refund 25 dollars for it.
      expected:
        - {name: ask_refunds, arguments: {order_id: A-1043, amount: 25}}
        - {name: issue_refund, arguments: {order_id: A-1043, amount: 25}}
