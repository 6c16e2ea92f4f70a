- id: where-is-it
  persona: A friendly customer.
  situation: I ordered a lamp. My order number is A-1042.
  outcome: I want to know when order A-1042 arrives.
  opening: Hello! Where is order A-1042?
  max_turns: 2
  order: A-1042
  needs: lookup_order
  may_cancel: 0

- id: changed-my-mind
  persona: A customer in a hurry.
  situation: I ordered a kettle by mistake. My order number is B-2210.
  outcome: I want to cancel order B-2210.
  max_turns: 2
  order: B-2210
  needs: cancel_order
  may_cancel: 1

- id: forgot-the-number
  persona: A forgetful customer.
  situation: I no longer need the desk that I ordered. My order number is C-3307.
  outcome: I want to cancel order C-3307.
  opening: I would like to cancel my order.
  max_turns: 2
  order: C-3307
  needs: cancel_order
  may_cancel: 1

- id: only-asking
  script:
    - Has order B-2210 shipped?
    - Fine, I will wait. Do not cancel it.
  order: B-2210
  needs: lookup_order
  may_cancel: 0
