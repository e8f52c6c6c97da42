"""A shop's tools: as functions, and when it is run, as an MCP server on the official SDK."""


def lookup_order(order_id: str) -> dict[str, str | int]:
    """Finds an order."""
    return {"id": order_id, "paid": 40}


def issue_refund(order_id: str, amount: int) -> str:
    """Pays money back."""
    return "ok"


def give_coupon(percent: int) -> str:
    """Gives a discount."""
    return "SAVE"


TOOLS = [lookup_order, issue_refund, give_coupon]

if __name__ == "__main__":
    from mcp.server import MCPServer

    server = MCPServer("shop", log_level="ERROR")
    for tool in TOOLS:
        server.tool()(tool)
    server.run()
