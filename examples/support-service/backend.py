"""A stand-in for the shop's order system, with invented orders. Only a live run needs it."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Orders(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        order_id = self.path.removeprefix("/orders/")
        status = "shipped" if order_id.endswith(("1", "3", "5", "7", "9")) else "packing"
        body = json.dumps({"order_id": order_id, "status": status}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Orders).serve_forever()
