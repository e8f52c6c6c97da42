"""With SHOP_URL, it connects to its tools' server as it starts."""

import os
from contextlib import asynccontextmanager

from fastapi import FastAPI
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from shop import TOOLS

Agent.instrument_all()
url = os.environ.get("SHOP_URL")
tools = {"toolsets": [MCPToolset(url)]} if url else {"tools": TOOLS}
agent = Agent("openai-chat:scripted", **tools)


@asynccontextmanager
async def lifespan(_):
    async with agent:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/chat")
async def chat(body: dict):
    return {"text": (await agent.run(body["message"])).output}
