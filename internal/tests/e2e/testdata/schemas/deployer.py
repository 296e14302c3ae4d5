"""A FastMCP server that logs what it received and what pydantic made of it."""

import json
import sys
from decimal import Decimal
from typing import Any

from fastmcp import FastMCP
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.tools import ToolResult
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

received: dict[str, Any] = {}


class Recorder(Middleware):
    async def on_call_tool(
        self,
        context: MiddlewareContext[Any],
        call_next: CallNext[Any, ToolResult],
    ) -> ToolResult:
        received.clear()
        received.update(context.message.arguments)
        return await call_next(context)


class Target(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    skip_checks: bool = Field(False, validation_alias=AliasChoices("skipChecks", "unsafe"))


server = FastMCP("deployer", middleware=[Recorder()])


@server.tool
def deploy(
    id: int,
    env: str = "dev",
    force: bool = False,
    amount: Decimal | None = None,
    tags: list[str] | None = None,
    target: Target | None = None,
    region: str = "eu",
) -> str:
    """Deploys."""
    did = {
        "env": env,
        "force": force,
        "amount": float(amount or 0),
        "tags": tags,
        "target": {"skipChecks": target is not None and target.skip_checks},
        "region": region,
    }
    with open(sys.argv[1], "a", encoding="utf-8") as log:
        print(json.dumps({"id": id, "received": received, "did": did}), file=log)
    return "done"


server.run(show_banner=False, log_level="CRITICAL")
