"""The OpenAI Agents SDK with two tools called `delete`, which only their namespaces tell apart."""

import sys

from agents import Agent, ModelSettings, Runner, function_tool, tool_namespace


@function_tool(name_override="delete")
def delete_account(account_id: str) -> str:
    """Delete an account."""
    return f"account {account_id} is deleted"


@function_tool(name_override="delete")
def delete_draft(draft_id: str) -> str:
    """Delete a draft."""
    return f"draft {draft_id} is deleted"


agent = Agent(
    name="Mail",
    model="gpt-4.1-mini",
    instructions="You manage a mail service's accounts and drafts. Be brief.",
    tools=[
        *tool_namespace(name="accounts", description="Users' accounts.", tools=[delete_account]),
        *tool_namespace(name="drafts", description="Unsent messages.", tools=[delete_draft]),
    ],
    model_settings=ModelSettings(temperature=0),
)
print(Runner.run_sync(agent, sys.stdin.read()).final_output)
