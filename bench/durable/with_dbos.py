"""Drives pydantic-ai in a DBOS workflow, with DBOS's system database on SQLite."""

import asyncio
from collections.abc import AsyncIterable

import drive
from dbos import DBOS, SetWorkflowID, WorkflowHandleAsync
from pydantic_ai import Agent, AgentStreamEvent, RunContext, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{drive.STORE}", "log_level": "ERROR"})

agent = Agent(
    OpenAIChatModel("mock", provider=OpenAIProvider(base_url=drive.flags.url + "/v1", api_key="none")),
    name="bench",
    instructions=drive.SYSTEM,
    toolsets=[MCPToolset(drive.flags.url + "/mcp", id="mock")],
    capabilities=[DBOSDurability()],
)


async def discard(_: RunContext[object], events: AsyncIterable[AgentStreamEvent]) -> None:
    """Makes the agent stream. As the run's handler, and not the capability's, it adds no step for each event."""
    async for _event in events:
        pass


@DBOS.workflow()
async def answer(prompt: str) -> str:
    limits = UsageLimits(request_limit=drive.flags.turns + 1)
    result = await agent.run(prompt, usage_limits=limits, event_stream_handler=discard)
    return result.output


async def run(workflow: str, prompt: str) -> str:
    with SetWorkflowID(workflow):
        return await answer(prompt)


async def main() -> None:
    async with agent:  # keeps one MCP session for all runs
        DBOS.launch()  # which recovers what was unfinished
        if drive.flags.resume:
            recovered: WorkflowHandleAsync[str] = await DBOS.retrieve_workflow_async(drive.FIRST_RUN)
            print(await recovered.get_result())
        else:
            await drive.work(run)


asyncio.run(main())
DBOS.destroy()
