"""smolagents, which answers through `final_answer` and sends results as the user's words."""

import sys

from smolagents import OpenAIModel, ToolCallingAgent, tool

import orders


@tool  # type: ignore[untyped-decorator]
def lookup_order(order_id: str) -> str:
    """Get an order's status.

    Args:
        order_id: The order's id.
    """
    return orders.lookup_order(order_id)


model = OpenAIModel("gpt-4.1-mini", temperature=0)
agent = ToolCallingAgent([lookup_order], model, instructions=orders.INSTRUCTIONS, max_steps=4)
print(agent.run(sys.stdin.read()))
