"""With SHOP_COMMAND, it spawns its tools' server as it starts."""

import os
from contextlib import asynccontextmanager, nullcontext

from agents import Agent, Runner, function_tool, set_default_openai_api
from agents.mcp import MCPServerStdio
from fastapi import FastAPI
from shop import TOOLS

set_default_openai_api("chat_completions")
agent = Agent(name="shop", model="scripted", tools=[function_tool(tool) for tool in TOOLS])
server = nullcontext()
if words := os.environ.get("SHOP_COMMAND", "").split():
    command = {"command": words[0], "args": words[1:], "env": dict(os.environ)}
    server = MCPServerStdio(command, client_session_timeout_seconds=60)
    agent = agent.clone(tools=[], mcp_servers=[server])


@asynccontextmanager
async def lifespan(_):
    async with server:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/chat")
async def chat(body: dict):
    return {"text": (await Runner.run(agent, body.get("messages") or body["message"])).final_output}
