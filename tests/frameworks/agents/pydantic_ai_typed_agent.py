"""pydantic-ai with a typed answer, which it asks for through the tool `final_result`."""

import sys

from pydantic import BaseModel
from pydantic_ai import Agent

from orders import INSTRUCTIONS, lookup_order


class Reply(BaseModel):
    message: str


agent = Agent(
    "openai-chat:gpt-4.1-mini",
    instructions=INSTRUCTIONS,
    tools=[lookup_order],
    output_type=Reply,
    model_settings={"temperature": 0},
)
print(agent.run_sync(sys.stdin.read()).output)
