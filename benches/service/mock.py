"""A scripted model that answers at once, and the order system beside it. It prints its port."""

import json
import re
from http.server import ThreadingHTTPServer
from typing import Any

from backend import Orders


def choose(request: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The tool that a right agent calls next, or `None` for the sub-agent's last words."""
    offered = [tool["function"]["name"] for tool in request["tools"]]
    last = request["messages"][-1]
    if last["role"] == "tool":
        return ("final_result", {"message": "It is done."}) if "final_result" in offered else None
    order = {"order_id": re.findall(r"A-\d+", last["content"])[0]}
    if "dollars" not in last["content"]:
        return "get_order", order
    return "ask_refunds" if "ask_refunds" in offered else "issue_refund", order | {"amount": 61}


class Model(Orders):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        call = choose(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        message: dict[str, Any] = {"role": "assistant", "content": None if call else "Paid."}
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            message["tool_calls"] = [{"id": call[0], "type": "function", "function": function}]
        ending = "tool_calls" if call else "stop"
        choices = [{"index": 0, "message": message, "finish_reason": ending}]
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
        body = json.dumps(head | {"choices": choices}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


server = Server(("127.0.0.1", 0), Model)
print(server.server_port, flush=True)
server.serve_forever()
