# Model-labelled.
- id: codes
  prompt: Convert 100 USD to EUR.
  expected:
    - name: convert_currency
      arguments: { amount: 100, from: USD, to: EUR }
- id: names
  prompt: How many Japanese yen is 25 British pounds?
  expected:
    - name: convert_currency
      arguments: { amount: 25, from: GBP, to: JPY }
- id: symbols
  prompt: What's €19.99 in US dollars?
  expected:
    - name: convert_currency
      arguments: { amount: 19.99, from: EUR, to: USD }
- id: words
  prompt: Change two thousand Swiss francs into Canadian dollars.
  expected:
    - name: convert_currency
      arguments: { amount: 2000, from: CHF, to: CAD }
- id: shorthand
  prompt: 1.5k AUD in NZD
  expected:
    - name: convert_currency
      arguments: { amount: 1500, from: AUD, to: NZD }
- id: corrected
  prompt: Convert 40 euros to pounds. Sorry, I meant 400.
  expected:
    - name: convert_currency
      arguments: { amount: 400, from: EUR, to: GBP }
- id: minutes
  prompt: Set a timer for 10 minutes.
  expected:
    - name: set_timer
      arguments: { minutes: 10 }
- id: labelled
  prompt: Start a 7 minute timer called pasta.
  expected:
    - name: set_timer
      arguments: { minutes: 7, label: { $regex: "(?i)pasta" } }
- id: half-hour
  prompt: Set a timer for half an hour.
  expected:
    - name: set_timer
      arguments: { minutes: 30 }
- id: hours
  prompt: Time the roast for 2 hours.
  expected:
    - name: set_timer
      arguments: { minutes: 120 }
- id: mixed
  prompt: Set a timer for 1 hour and 15 minutes, and label it laundry.
  expected:
    - name: set_timer
      arguments: { minutes: 75, label: { $regex: "(?i)laundry" } }
- id: seconds
  prompt: Give me a 180 second timer.
  expected:
    - name: set_timer
      arguments: { minutes: 3 }
