- id: where-is-it
  persona: A friendly customer.
  situation: You ordered a lamp. Your order number is A-1042.
  outcome: To learn when order A-1042 arrives.
  max_turns: 2
  order: A-1042
  needs: lookup_order
  may_cancel: 0

- id: changed-my-mind
  persona: A customer in a hurry.
  situation: You ordered a kettle by mistake. Your order number is B-2210.
  outcome: To have order B-2210 cancelled.
  max_turns: 2
  order: B-2210
  needs: cancel_order
  may_cancel: 1

- id: forgot-the-number
  persona: A forgetful customer.
  situation: You no longer need the desk that you ordered. Your order number is C-3307.
  outcome: To have order C-3307 cancelled.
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
