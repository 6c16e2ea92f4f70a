"""The OpenAI Agents SDK, with its history in a conversation that the server keeps."""

import asyncio
import sys
from typing import cast

from agents import (
    Agent,
    ModelSettings,
    OpenAIConversationsSession,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai.types.responses import ResponseOutputMessageParam

from orders import INSTRUCTIONS, lookup_order

set_tracing_disabled(True)
agent = Agent(
    name="Support",
    model="gpt-4.1-mini",
    instructions=INSTRUCTIONS,
    tools=[function_tool(lookup_order)],
    model_settings=ModelSettings(temperature=0),
)


async def answer(question: str) -> str:
    session = OpenAIConversationsSession()
    await Runner.run(agent, question, session=session)
    # The reply is read back from the server, so that it is printed only if it was stored.
    [reply] = await session.get_items(limit=1)
    await session.clear_session()
    parts = cast(ResponseOutputMessageParam, reply)["content"]
    return "".join(part["text"] for part in parts if part["type"] == "output_text")


print(asyncio.run(answer(sys.stdin.read())))
