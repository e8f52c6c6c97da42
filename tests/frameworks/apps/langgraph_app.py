from fastapi import FastAPI
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shop import TOOLS


class Policies(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Refunds take 5 days.", id="refunds", metadata={"tenant": "shop"})]


def retrieve(state):
    return {"messages": [("system", Policies().invoke("refunds")[0].page_content)]}


model = ChatOpenAI(model="scripted").bind_tools(TOOLS)
graph = StateGraph(MessagesState)
graph.add_node("retrieve", retrieve)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode(TOOLS))
graph.add_edge(START, "retrieve").add_edge("retrieve", "model").add_edge("tools", "model")
agent = graph.add_conditional_edges("model", tools_condition).compile()
app = FastAPI()


@app.post("/chat")
async def chat(body: dict):
    state = await agent.ainvoke({"messages": body.get("messages") or [("user", body["message"])]})
    return {"text": state["messages"][-1].content}
