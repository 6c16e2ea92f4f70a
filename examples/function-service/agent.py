"""A weather agent as a plain function. Its weather is invented."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

TOOLS = json.loads(Path("tools.json").read_text())


def answer(messages: list[dict[str, Any]]) -> str:
    while True:
        body = {"model": "gpt-4.1-mini", "temperature": 0, "messages": messages, "tools": TOOLS}
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        request = Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
        with urlopen(request) as response:
            turn = json.load(response)["choices"][0]["message"]
        if not turn.get("tool_calls"):
            return str(turn["content"])
        messages.append(turn)
        for call in turn["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "14 C, fog"})
