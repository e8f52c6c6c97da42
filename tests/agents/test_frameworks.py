"""`@fissure.tool` inside real agent frameworks, whose model is a local server."""

import os
import re

import pytest
from support.servers import ChatServer, calling

import fissure
from fissure._run.runfile import RunFile

os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


@fissure.tool
def lookup_order(order_id: str) -> dict:
    """Finds an order."""
    return {"id": order_id, "paid": 40}


@fissure.tool
async def issue_refund(order_id: str, amount: int) -> str:
    """Pays money back."""
    return "ok"


def model(body):
    """It refunds whatever the look-up says was paid."""
    results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
    order = re.search(r"A\d+", str(body["messages"]))[0]
    if not results:
        return calling("lookup_order", {"order_id": order})
    if len(results) == 1:
        paid = int(re.search(r"paid\D+(\d+)", str(results[0]))[1])
        return calling("issue_refund", {"order_id": order, "amount": paid})
    return "Done."


def pydantic_ai(url):
    agents = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    chat = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = agents.Agent(chat, tools=[issue_refund])

    @agent.tool
    @fissure.tool
    def lookup_order(context: agents.RunContext, order_id: str) -> dict:
        return {"id": order_id, "paid": 40}

    async def answer(text):
        return (await agent.run(text)).output

    return answer


def langgraph(url):
    graphs = pytest.importorskip("langgraph.graph")
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [lookup_order, issue_refund]
    chat = ChatOpenAI(model="m", base_url=url, api_key="none").bind_tools(tools)
    graph = graphs.StateGraph(graphs.MessagesState)
    graph.add_node("model", lambda state: {"messages": [chat.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(graphs.START, "model").add_edge("tools", "model")
    agent = graph.add_conditional_edges("model", tools_condition).compile()

    async def answer(text):
        return (await agent.ainvoke({"messages": [("user", text)]}))["messages"][-1].content

    return answer


def openai_agents(url):
    agents = pytest.importorskip("agents")
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    chat = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=url, api_key="none"))
    tools = [agents.function_tool(lookup_order), agents.function_tool(issue_refund)]
    agent = agents.Agent(name="shop", model=chat, tools=tools)

    async def answer(text):
        return (await agents.Runner.run(agent, text)).final_output

    return answer


@pytest.mark.parametrize("framework", [pydantic_ai, langgraph, openai_agents])
def test_calls_are_recorded_case_by_case_and_faults_reach_the_model(tmp_path, framework):
    limit = {"type": "tool", "value": "issue_refund", "arguments": {"amount": {"max": 100}}}
    with ChatServer(model) as server:
        result = fissure.run(
            target=framework(server.base_url),
            seeds=[f"Refund order A{n}" for n in range(8)],
            rules=[{**limit, "calls": "every"}],
            operators=[{"type": "tool_faults", "kinds": ["wrong"]}],
            budget=24,
            out=tmp_path / "r",
        )
    (bug,) = result.bugs
    assert bug.title.startswith("A wrong value from `lookup_order`")
    with RunFile.open(tmp_path / "r") as run:
        for each in run.evaluations("seed"):
            order = {"order_id": each.case.text.split()[-1]}
            assert [c.arguments for c in each.reply.tool_calls] == [order, {**order, "amount": 40}]
