"""Anthropic's SDK: the tool runner, streamed. It asks the server to keep the history in a thread."""

import sys

from anthropic import Anthropic, beta_tool

from orders import INSTRUCTIONS, lookup_order

runner = Anthropic().beta.messages.tool_runner(
    model="claude-haiku-4-5",
    max_tokens=256,
    system=INSTRUCTIONS,
    tools=[beta_tool(lookup_order)],
    messages=[{"role": "user", "content": sys.stdin.read()}],
    max_iterations=5,
    stream=True,
)
for stream in runner:
    for text in stream.text_stream:
        print(text, end="", flush=True)
