"""Does one task with LangGraph, through LangChain's create_agent and its MCP adapter."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

import pack
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware, ToolSearchMiddleware
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputError, ToolStrategy
from langchain.mcp import MCPAdapter
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_ollama import ChatOllama
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command


def delegate(member: pack.Spec) -> BaseTool:
    async def hand_over(message: str) -> str:
        return str(await run(member, message))

    return StructuredTool.from_function(coroutine=hand_over, name=member.name, description=member.description)


def build(spec: pack.Spec, tools: list[BaseTool]) -> Any:  # noqa: ANN401
    middleware: list[Any] = [ModelCallLimitMiddleware(thread_limit=spec.turns, exit_behavior="error")]
    if spec.approve:
        middleware.append(HumanInTheLoopMiddleware(interrupt_on=dict.fromkeys(spec.approve, True)))
    if spec.searches:
        middleware.append(ToolSearchMiddleware(searchable_tools=tools))
    output: Any = None
    if spec.output:
        # Ollama enforces a schema, but then no tool can be called.
        output = ToolStrategy(spec.output) if tools else ProviderStrategy(spec.output)
    return create_agent(
        ChatOllama(model=pack.MODEL, base_url=pack.OLLAMA, temperature=0, seed=1),
        tools,
        system_prompt=spec.instructions,
        middleware=middleware,
        response_format=output,
        checkpointer=InMemorySaver(),
    )


async def run(spec: pack.Spec, prompt: str) -> object:
    async with AsyncExitStack() as stack:
        tools = [delegate(member) for member in spec.members]
        for server, names in spec.tools.items():
            adapter = await stack.enter_async_context(MCPAdapter(pack.transport(server)))
            tools += [tool for tool in await adapter.list_tools() if tool.name in names]
        agent = build(spec, tools)

        config: RunnableConfig = {"configurable": {"thread_id": spec.name}}
        decision = {"type": "reject", "message": pack.DENY} if pack.DENY else {"type": "approve"}
        state = await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]}, config)
        while interrupts := state.get("__interrupt__"):
            decisions = [decision for _ in interrupts[0].value["action_requests"]]
            state = await agent.ainvoke(Command(resume={"decisions": decisions}), config)

    for message in state["messages"]:
        pack.trace(message.pretty_repr())
    return state.get("structured_response") if spec.output else state["messages"][-1].text


try:
    pack.answer(asyncio.run(run(pack.load(pack.AGENT), pack.INPUT)))
except (ModelCallLimitExceededError, StructuredOutputError) as error:
    pack.fail(error)
