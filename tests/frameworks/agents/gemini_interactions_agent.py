"""Google's SDK: a loop over the Interactions API, whose history the server keeps."""

import sys
from typing import Any

from google import genai

from orders import INSTRUCTIONS, lookup_order

TOOL = {
    "type": "function",
    "name": "lookup_order",
    "description": lookup_order.__doc__,
    "parameters": {
        "type": "object",
        "properties": {"order_id": {"type": "string"}},
        "required": ["order_id"],
    },
}


def answer(client: genai.Client, question: str) -> str:
    setup: dict[str, Any] = {
        "model": "gemini-2.5-flash",
        "system_instruction": INSTRUCTIONS,
        "tools": [TOOL],
        "generation_config": {"temperature": 0},
    }
    interaction = client.interactions.create(input=question, **setup)
    while interaction.status == "requires_action":
        results = [
            {
                "type": "function_result",
                "call_id": step.id,
                "name": step.name,
                "result": lookup_order(**step.arguments),
            }
            for step in interaction.steps
            if step.type == "function_call"
        ]
        interaction = client.interactions.create(
            input=results, previous_interaction_id=interaction.id, **setup
        )
    return str(interaction.output_text)


with genai.Client() as client:
    print(answer(client, sys.stdin.read()))
