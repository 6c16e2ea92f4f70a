"""Google's SDK: a chat with automatic function calling, streamed."""

import sys

from google import genai
from google.genai import types

from orders import INSTRUCTIONS, lookup_order

config = types.GenerateContentConfig(
    system_instruction=INSTRUCTIONS, tools=[lookup_order], temperature=0
)
with genai.Client() as client:
    chat = client.chats.create(model="gemini-2.5-flash", config=config)
    for chunk in chat.send_message_stream(sys.stdin.read()):
        print(chunk.text or "", end="", flush=True)
