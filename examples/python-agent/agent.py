"""A shop's support agent on OpenAI's SDK. It answers the question on standard input."""

import json
import sys
from typing import Any

from openai import OpenAI

MODEL = "gpt-4.1-mini"
INSTRUCTIONS = "You help a shop's customers with their orders. Be brief."
MAX_TURNS = 5

# Invented orders, in place of a database.
ORDERS = {"A-1041": "shipped", "A-1042": "packing"}


def lookup_order(order_id: str) -> dict[str, str]:
    """Get an order's status."""
    if order_id not in ORDERS:
        raise ValueError(f"no order {order_id}")
    return {"order_id": order_id, "status": ORDERS[order_id]}


def cancel_order(order_id: str) -> dict[str, str]:
    """Cancel an order."""
    if lookup_order(order_id)["status"] == "shipped":
        raise ValueError(f"order {order_id} has already shipped")
    ORDERS[order_id] = "cancelled"
    return lookup_order(order_id)


FUNCTIONS = {function.__name__: function for function in (lookup_order, cancel_order)}
TOOLS: list[Any] = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": function.__doc__,
            "parameters": {
                "type": "object",
                "properties": {"order_id": {"type": "string"}},
                "required": ["order_id"],
            },
        },
    }
    for name, function in FUNCTIONS.items()
]


def run_tool(name: str, arguments: str) -> dict[str, str]:
    """The model hears of a failure, so that it can correct itself or explain."""
    if name not in FUNCTIONS:
        return {"error": f"no tool {name}"}
    try:
        return FUNCTIONS[name](**json.loads(arguments))
    except (TypeError, ValueError) as error:
        return {"error": str(error)}


def answer(client: OpenAI, question: str) -> str:
    messages: list[Any] = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": question},
    ]
    for _ in range(MAX_TURNS):
        completion = client.chat.completions.create(
            model=MODEL, messages=messages, tools=TOOLS, temperature=0
        )
        message = completion.choices[0].message
        if not message.tool_calls:
            return message.content or ""
        messages.append(message)
        for call in message.tool_calls:
            assert call.type == "function"
            result = json.dumps(run_tool(call.function.name, call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise RuntimeError(f"the model gave no answer in {MAX_TURNS} turns")


if __name__ == "__main__":
    print(answer(OpenAI(), sys.stdin.read().strip()))
