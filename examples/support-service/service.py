"""The agent as the web service that the shop deploys. It keeps each session's history."""

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic_ai import ModelMessage

from support import Reply, support

app = FastAPI()
sessions: dict[str, list[ModelMessage]] = {}


class Question(BaseModel):
    message: str
    session_id: str


@app.post("/chat")
async def chat(question: Question) -> Reply:
    result = await support.run(question.message, message_history=sessions.get(question.session_id))
    sessions[question.session_id] = result.all_messages()
    return Reply(message=result.output) if isinstance(result.output, str) else result.output
