"""Ollama's SDK, with a loop of its own. It drops the ids of calls."""

import sys
from typing import Any

from ollama import chat

from orders import INSTRUCTIONS, lookup_order

messages: list[Any] = [
    {"role": "system", "content": INSTRUCTIONS},
    {"role": "user", "content": sys.stdin.read()},
]
for _ in range(5):
    message = chat("qwen3", messages, tools=[lookup_order], options={"temperature": 0}).message
    messages.append(message)
    if not message.tool_calls:
        print(message.content)
        break
    for call in message.tool_calls:
        result = lookup_order(**call.function.arguments)
        messages.append({"role": "tool", "tool_name": call.function.name, "content": result})
else:
    sys.exit("the model never answered")
