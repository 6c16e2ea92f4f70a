"""The OpenAI Agents SDK, streamed from Responses."""

import asyncio
import sys

from agents import Agent, ModelSettings, Runner, function_tool, set_tracing_disabled
from openai.types.responses import ResponseTextDeltaEvent

from orders import INSTRUCTIONS, lookup_order

set_tracing_disabled(True)
agent = Agent(
    name="Support",
    model="gpt-4.1-mini",
    instructions=INSTRUCTIONS,
    tools=[function_tool(lookup_order)],
    model_settings=ModelSettings(temperature=0),
)


async def main() -> None:
    async for event in Runner.run_streamed(agent, sys.stdin.read()).stream_events():
        if event.type == "raw_response_event" and isinstance(event.data, ResponseTextDeltaEvent):
            print(event.data.delta, end="", flush=True)


asyncio.run(main())
