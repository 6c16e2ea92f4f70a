"""A shop's support agent, on Python's standard library. It answers the question on standard input."""

import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

MAX_TURNS = 4

# Invented orders, in place of a database.
ORDERS = {"A-1041": "shipped", "A-1042": "packing", "A-1043": "packing"}


def lookup_order(order_id: str) -> dict[str, str]:
    """Get an order's status."""
    return {"order_id": order_id, "status": ORDERS[order_id]}


def cancel_order(order_id: str) -> dict[str, str]:
    """Cancel an order."""
    if ORDERS[order_id] == "shipped":
        return {"error": "the order has already shipped"}
    ORDERS[order_id] = "cancelled"
    return lookup_order(order_id)


FUNCTIONS = {function.__name__: function for function in (lookup_order, cancel_order)}
PARAMETERS = {
    "type": "object",
    "properties": {"order_id": {"type": "string"}},
    "required": ["order_id"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": function.__doc__, "parameters": PARAMETERS},
    }
    for name, function in FUNCTIONS.items()
]


def ask_model(messages: list[dict[str, Any]]) -> Any:
    body = {"model": "gpt-4.1-mini", "messages": messages, "tools": TOOLS, "temperature": 0}
    request = Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {
            "Content-Type": "application/json",
            "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
        },
    )
    with urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def run_tool(name: str, arguments: str) -> dict[str, str]:
    """The model hears of a failure, so that it can correct itself or explain."""
    try:
        return FUNCTIONS[name](**json.loads(arguments))
    except KeyError as error:
        return {"error": f"{error} was not found"}
    except (TypeError, ValueError) as error:
        return {"error": str(error)}


def answer(question: str) -> str:
    prompt = Path(__file__).with_name("prompt.txt").read_text()
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    for _ in range(MAX_TURNS):
        message = ask_model(messages)
        if not message.get("tool_calls"):
            return str(message["content"])
        messages.append(message)
        for call in message["tool_calls"]:
            result = run_tool(call["function"]["name"], call["function"]["arguments"])
            messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}
            )
    raise RuntimeError(f"the model gave no answer in {MAX_TURNS} turns")


if __name__ == "__main__":
    print(answer(sys.stdin.read().strip()))
