// protocol2026.ts call|task [URL] drives a hosted agent in 2026-07-28. With no URL, the server is on stdio.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, type ClientExtension, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { approve, call, capabilities, check, complete, info, mode, requestInit, url } from "./borrow.ts";

const tasks: ClientExtension = {
  id: "io.modelcontextprotocol/tasks",
  setup: (extension) => extension.acceptResultType("tools/call", "task"),
};
const client = new Client(info, {
  capabilities,
  extensions: mode === "task" ? [tasks] : [],
  versionNegotiation: { mode: { pin: "2026-07-28" } },
  inputRequired: { maxRounds: 30 },
});
client.setRequestHandler("sampling/createMessage", ({ params }) => complete(params));
client.setRequestHandler("elicitation/create", ({ params }) => approve(params));
await client.connect(url ? new StreamableHTTPClientTransport(new URL(url), { requestInit }) : new StdioServerTransport());
await client.listTools();

const Sampling = z.object({ messages: z.array(z.unknown()), tools: z.array(z.object({ name: z.string() })) });
const Task = z.object({
  taskId: z.string(),
  status: z.enum(["working", "input_required", "completed"]),
  inputRequests: z.record(z.string(), z.object({ params: z.union([Sampling, z.object({ message: z.string() })]) })).default({}),
  result: z.record(z.string(), z.unknown()).optional(),
});

async function follow(taskId: string): Promise<Record<string, unknown>> {
  const task = await client.request({ method: "tasks/get", params: { taskId } }, Task);
  if (task.result) return task.result;
  if (task.status === "working") {
    await sleep(5);
  } else {
    const responses = Object.entries(task.inputRequests).map(([key, { params }]) => [
      key,
      "messages" in params ? complete(params) : approve(params),
    ]);
    await client.request({ method: "tasks/update", params: { taskId, inputResponses: Object.fromEntries(responses) } }, z.object({}));
  }
  return follow(taskId);
}

if (mode === "call") {
  check(await client.callTool(call));
} else {
  const task = await client.request({ method: "tools/call", params: call }, Task);
  assert.equal(task.status, "working");
  check(await follow(task.taskId));
}
await client.close();
