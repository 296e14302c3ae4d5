"""Drives LangGraph, through LangChain's create_agent, with the SQLite checkpointer."""

import asyncio
from typing import Any

import drive
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from pydantic import SecretStr


async def main() -> None:
    model = ChatOpenAI(model="mock", base_url=drive.flags.url + "/v1", api_key=SecretStr("none"), streaming=True)
    async with (
        MCPAdapter(drive.flags.url + "/mcp") as server,
        AsyncSqliteSaver.from_conn_string(str(drive.STORE)) as checkpointer,
    ):
        await checkpointer.setup()
        agent = create_agent(model, await server.list_tools(), system_prompt=drive.SYSTEM, checkpointer=checkpointer)

        async def run(thread: str, prompt: str | None) -> str:
            """Goes on from the thread's last checkpoint, if there is no prompt."""
            config: RunnableConfig = {"configurable": {"thread_id": thread}}
            update: Any = prompt and {"messages": [{"role": "user", "content": prompt}]}
            # By default a step may start before the last one is stored, which neither of the others allows.
            state = await agent.ainvoke(update, config, durability="sync")
            return str(state["messages"][-1].text)

        if drive.flags.resume:
            print(await run(drive.FIRST_RUN, None))
        else:
            await drive.work(run)


asyncio.run(main())
