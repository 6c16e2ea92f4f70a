"""A shop's support service, on Python's standard library.

It listens on `PORT`. `POST /chat` takes `{"message": ...}`, and returns `{"reply": ...}`.
"""

import json
import os
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any
from urllib.request import Request, urlopen

PROMPT = "You help a shop's customers with their orders. Be brief."
MAX_TURNS = 4

# Invented orders, in place of a database.
ORDERS = {"A-1041": "shipped", "A-1042": "packing", "A-1043": "delivered"}


def lookup_order(order_id: str) -> dict[str, Any]:
    """Get an order's status."""
    return {"order_id": order_id, "status": ORDERS[order_id]}


def refund(order_id: str, amount: float) -> dict[str, Any]:
    """Refund an amount in dollars for an order."""
    return lookup_order(order_id) | {"refunded": amount}


def describe(function: Callable[..., object], **types: str) -> dict[str, Any]:
    """A function as a tool for the model, given the JSON type of each argument."""
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {
        "type": "function",
        "function": {
            "name": function.__name__,
            "description": function.__doc__,
            "parameters": {"type": "object", "properties": properties, "required": list(types)},
        },
    }


FUNCTIONS: dict[str, Callable[..., dict[str, Any]]] = {
    "lookup_order": lookup_order,
    "refund": refund,
}
TOOLS = [
    describe(lookup_order, order_id="string"),
    describe(refund, order_id="string", amount="number"),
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


def run_tool(name: str, arguments: str) -> dict[str, Any]:
    """The model hears of a failure, so that it can correct itself or explain."""
    try:
        return FUNCTIONS[name](**json.loads(arguments))
    except KeyError as error:
        return {"error": f"{error} was not found"}
    except (TypeError, ValueError) as error:
        return {"error": str(error)}


def answer(question: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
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


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.path != "/chat":
            self.send_error(404)
            return
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"reply": answer(request["message"])}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    # `HTTPServer` would first look up this machine's name, which can take many seconds.
    TCPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Handler).serve_forever()
