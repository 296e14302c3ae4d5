"""Does one task with pydantic-ai."""

import asyncio
from typing import Any

import pack
from pydantic_ai import (
    AbstractToolset,
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    NativeOutput,
    RunContext,
    Tool,
    ToolDenied,
    UnexpectedModelBehavior,
    UsageLimitExceeded,
    UsageLimits,
    capture_run_messages,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.providers.ollama import OllamaProvider


def toolset(spec: pack.Spec, server: str) -> AbstractToolset[None]:
    tools: AbstractToolset[None] = MCPToolset(pack.transport(server), id=server, init_timeout=pack.TIMEOUT)
    tools = tools.filtered(lambda _, tool: tool.name in spec.tools[server])
    tools = tools.approval_required(lambda _, tool, __: tool.name in spec.approve)
    return tools.defer_loading() if spec.searches else tools


def decide(_: RunContext[None], requests: DeferredToolRequests) -> DeferredToolResults:
    verdict = ToolDenied(f"{ToolDenied().message} {pack.DENY}") if pack.DENY else True
    return DeferredToolResults(approvals={call.tool_call_id: verdict for call in requests.approvals})


def delegate(member: pack.Spec) -> Tool[None]:
    async def hand_over(message: str) -> str:
        return str(await run(member, message))

    return Tool(hand_over, name=member.name, description=member.description)


async def run(spec: pack.Spec, prompt: str) -> object:
    output: Any = spec.output or str
    if spec.output and not spec.tools:
        output = NativeOutput(spec.output)  # Ollama enforces it, but then no tool can be called
    agent = Agent(
        OllamaModel(pack.MODEL, provider=OllamaProvider(base_url=pack.OLLAMA + "/v1")),
        instructions=spec.instructions,
        output_type=output,
        tools=[delegate(member) for member in spec.members],
        toolsets=[toolset(spec, server) for server in spec.tools],
        capabilities=[HandleDeferredToolCalls(handler=decide)],
        model_settings={"temperature": 0, "seed": 1, "timeout": pack.TIMEOUT},
        retries=spec.turns,  # the default of one would stop it before the others
    )
    with capture_run_messages() as messages:
        try:
            result = await agent.run(prompt, usage_limits=UsageLimits(request_limit=spec.turns))
        finally:
            for message in messages:
                pack.trace(message.parts)
    return result.output


try:
    pack.answer(asyncio.run(run(pack.load(pack.AGENT), pack.INPUT)))
except (UnexpectedModelBehavior, UsageLimitExceeded) as error:
    pack.fail(error)
