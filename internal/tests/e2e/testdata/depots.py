"""A FastMCP server with a tool for each way in which it shapes a result."""

from fastmcp import FastMCP
from fastmcp.tools import ToolResult

server = FastMCP("depots")


@server.tool
def text() -> str:
    return "Leeds"


@server.tool
def names() -> list[str]:
    return ["Leeds", "Porto"]


@server.tool
def record() -> dict[str, str | float]:
    return {"city": "Leeds", "area": 2.0}


@server.tool
def summary() -> ToolResult:
    return ToolResult(content="1 depot found.", structured_content={"rows": ["Leeds"]})


server.run(show_banner=False)
