# Invented cases. Their expectations are model-labelled.
- id: oslo
  prompt: What is the weather in Oslo?
  expected: [{name: get_weather, arguments: {city: Oslo}}]
  expected_reply_contains: "14"

- id: follow-up
  turns:
    - prompt: What is the weather in Rome?
      expected: [{name: get_weather, arguments: {city: Rome}}]
    - prompt: And what is the weather in Lima?
      expected: [{name: get_weather, arguments: {city: Lima}}]
