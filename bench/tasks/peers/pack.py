"""What both peers share: the agents of troupe.yaml, the task from the command line, and the way to report."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from fastmcp.client.transports import StdioTransport
from pydantic import BaseModel, Field, create_model

MODEL, AGENT, INPUT, DENY = sys.argv[1:]
OLLAMA = os.environ["OLLAMA_HOST"]
PACK = yaml.safe_load((Path(__file__).parent.parent / "troupe.yaml").read_text())
TIMEOUT = 1800  # seconds: a busy machine must not count as a miss


@dataclass
class Spec:
    """An agent. Its tools go by their own names, which is both peers' default."""

    name: str
    description: str
    instructions: str
    turns: int
    tools: dict[str, list[str]]  # by server
    approve: list[str]
    searches: bool
    output: type[BaseModel] | None
    members: list["Spec"]


def load(name: str) -> Spec:
    team = PACK["teams"].get(name, {"entry": name, "members": []})
    agent = PACK["agents"][team["entry"]]
    tools: dict[str, list[str]] = {}
    for tool in agent.get("tools", []):
        server, bare = tool.split("__")
        tools.setdefault(server, []).append(bare)
    rules = agent.get("approve", "none")
    return Spec(
        name=name,
        description=agent.get("description", ""),
        instructions=agent["instructions"],
        turns=agent["limits"]["turns"],
        tools=tools,
        approve=[] if rules == "none" else [rule["tool"].split("__")[1] for rule in rules],
        searches="search_tools_over" in agent.get("context", {}),
        output=contract(agent["output"]) if "output" in agent else None,
        members=[load(member) for member in team["members"]],
    )


def contract(schema: dict[str, Any]) -> type[BaseModel]:
    """Turns a flat schema into a Pydantic model, which both peers check and have repaired."""
    fields: dict[str, Any] = {}
    for name, field in schema["properties"].items():
        kind: Any = {"string": str, "number": float}[field["type"]]
        if "enum" in field:
            kind = Literal[tuple(field["enum"])]
        fields[name] = (kind, Field(pattern=field.get("pattern")))
    return create_model("Answer", **fields)


def transport(server: str) -> StdioTransport:
    entry = PACK["servers"][server]
    return StdioTransport(entry["command"], [os.path.expandvars(arg) for arg in entry.get("args", [])])


def trace(line: object) -> None:
    print(line, file=sys.stderr)


def answer(output: object) -> None:
    print(json.dumps({"output": output.model_dump() if isinstance(output, BaseModel) else output}))


def fail(error: Exception) -> None:
    """Reports that the peer gave up on the model. Any other error is a crash, and no result."""
    print(json.dumps({"failure": f"{type(error).__name__}: {error}"}))
