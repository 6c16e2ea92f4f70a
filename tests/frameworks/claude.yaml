# The orders are invented, and the expectations are model-labelled. The SDK prefixes a tool's name with its server's.
- id: one-call
  prompt: Look up order A-1042.
  expected: [{name: mcp__shop__lookup_order, arguments: {order_id: A-1042}}]
  expected_reply_contains: packing
