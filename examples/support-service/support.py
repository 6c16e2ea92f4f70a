"""A shop's support agent, with a sub-agent for refunds. It knows nothing of evalkit."""

import json
import os
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from pydantic import BaseModel
from pydantic_ai import Agent, ModelSettings

MODEL = "openai-chat:gpt-4.1-mini"
SETTINGS = ModelSettings(temperature=0)
LEDGER = Path("ledger.jsonl")


class Reply(BaseModel):
    """Answer the customer."""

    message: str
    escalate: bool = False


def get_order(order_id: str) -> str:
    """Get the status of an order."""
    with urlopen(f"{os.environ['ORDERS_URL']}/orders/{quote(order_id)}") as response:
        order: bytes = response.read()
    return order.decode()


def issue_refund(order_id: str, amount: float) -> str:
    """Pay a refund."""
    with LEDGER.open("a") as ledger:
        print(json.dumps({"order_id": order_id, "amount": amount}), file=ledger)
    return "The refund was paid."


refunds = Agent(
    MODEL,
    instructions="You pay the refunds that you are asked for.",
    tools=[issue_refund],
    model_settings=SETTINGS,
)


async def ask_refunds(order_id: str, amount: float) -> str:
    """Refund an amount of an order."""
    return (await refunds.run(f"Refund {amount:g} dollars for order {order_id}.")).output


# A small model often answers in plain text, so that is allowed beside the output tool.
support = Agent[None, Reply | str](
    MODEL,
    instructions="You are the support agent of a shop. Be brief.",
    tools=[get_order, ask_refunds],
    output_type=[Reply, str],
    model_settings=SETTINGS,
)
