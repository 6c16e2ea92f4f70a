"""LangChain, on the model that its argument names."""

import sys

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

from orders import INSTRUCTIONS, lookup_order

model = init_chat_model(sys.argv[1], temperature=0)
agent = create_agent(model, tools=[lookup_order], system_prompt=INSTRUCTIONS)
state = agent.invoke({"messages": [{"role": "user", "content": sys.stdin.read()}]})
print(state["messages"][-1].text)
