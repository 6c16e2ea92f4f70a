"""The Claude Agent SDK, with a prompt of its own and one tool on an MCP server in this process."""

import asyncio
import sys
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, create_sdk_mcp_server, query, tool

import orders


@tool("lookup_order", "Get an order's status.", {"order_id": str})
async def lookup_order(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": orders.lookup_order(arguments["order_id"])}]}


options = ClaudeAgentOptions(
    model="claude-haiku-4-5",
    system_prompt=orders.INSTRUCTIONS,
    tools=[],
    mcp_servers={"shop": create_sdk_mcp_server("shop", tools=[lookup_order])},
    allowed_tools=["mcp__shop__lookup_order"],
    setting_sources=[],
    thinking={"type": "disabled"},
    max_turns=5,
    env={
        # These keep the machine, the day, a count of tokens and the SDK's version out of the
        # prompt, so that a recording replays anywhere.
        "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
        "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
        "CLAUDE_CODE_TOTAL_TOKENS_REMINDER": "off",
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
        # No option sets the temperature.
        "CLAUDE_CODE_EXTRA_BODY": '{"temperature": 0}',
    },
)


async def main() -> None:
    async for message in query(prompt=sys.stdin.read(), options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(main())
