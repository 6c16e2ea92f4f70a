"""LiteLLM, with a loop of its own, on the model that its argument names."""

import json
import sys
from typing import Any

import litellm

from orders import INSTRUCTIONS, lookup_order

TOOL = {
    "type": "function",
    "function": {
        "name": "lookup_order",
        "description": lookup_order.__doc__,
        "parameters": {
            "type": "object",
            "properties": {"order_id": {"type": "string"}},
            "required": ["order_id"],
        },
    },
}

messages: list[Any] = [
    {"role": "system", "content": INSTRUCTIONS},
    {"role": "user", "content": sys.stdin.read()},
]
for _ in range(5):
    response = litellm.completion(sys.argv[1], messages, tools=[TOOL], temperature=0)
    assert isinstance(response, litellm.ModelResponse)
    message = response.choices[0].message
    messages.append(message)
    if not message.tool_calls:
        print(message.content)
        break
    for call in message.tool_calls:
        result = lookup_order(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
else:
    sys.exit("the model never answered")
