// protocol2025.ts call|task [URL] drives a hosted agent in 2025-11-25. With no URL, the server is on stdio.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as mcp from "@modelcontextprotocol/sdk/types.js";
import { approve, call, capabilities, check, complete, info, mode, requestInit, url } from "./borrow.ts";

const client = new Client(info, { capabilities });
let taskId: string | undefined;

function assertRelated({ _meta: meta }: { _meta?: Record<string, unknown> }) {
  assert.deepEqual(meta?.[mcp.RELATED_TASK_META_KEY], taskId && { taskId });
}

client.setRequestHandler(mcp.CreateMessageRequestSchema, ({ params }) => {
  assertRelated(params);
  return complete(params);
});
client.setRequestHandler(mcp.ElicitRequestSchema, ({ params }) => approve(params));
await client.connect(url ? new StreamableHTTPClientTransport(new URL(url), { requestInit }) : new StdioServerTransport());
await client.listTools();

if (mode === "call") {
  check(await client.callTool(call));
} else {
  const { tasks } = client.experimental;
  let result: mcp.CallToolResult | undefined;
  for await (const message of tasks.callToolStream(call, mcp.CallToolResultSchema)) {
    if (message.type === "error") throw message.error;
    if (message.type === "taskCreated") taskId = message.task.taskId;
    if (message.type === "result") result = message.result;
  }
  assert.ok(result && taskId);
  check(result);
  assertRelated(result);
  const listed = (await tasks.listTasks()).tasks.map((task) => [task.taskId, task.status]);
  assert.deepEqual(listed, [[taskId, "completed"]]);
}
await client.close();
