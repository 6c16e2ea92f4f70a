"""pydantic-ai, on the model that its argument names."""

import sys

from pydantic_ai import Agent

from orders import INSTRUCTIONS, lookup_order

agent = Agent(
    sys.argv[1], instructions=INSTRUCTIONS, tools=[lookup_order], model_settings={"temperature": 0}
)
print(agent.run_sync(sys.stdin.read()).output)
