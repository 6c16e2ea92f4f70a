import json
import os
from wsgiref.simple_server import make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from agent import answer


def app(request: WSGIEnvironment, respond: StartResponse) -> list[bytes]:
    turn = json.loads(request["wsgi.input"].read(int(request["CONTENT_LENGTH"])))
    respond("200 OK", [("content-type", "text/plain; charset=utf-8")])
    return [answer(turn["messages"]).encode()]


make_server("127.0.0.1", int(os.environ["PORT"]), app).serve_forever()
