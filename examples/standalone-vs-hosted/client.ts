// An MCP client that calls the agent as a task, answers its sampling requests, and approves for its user.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as mcp from "@modelcontextprotocol/sdk/types.js";

const capabilities = { sampling: { tools: {} }, elicitation: { form: {} } };
const client = new Client({ name: "example", version: "1" }, { capabilities });

// A real client would pass the request to its own model.
client.setRequestHandler(mcp.CreateMessageRequestSchema, ({ params }) => {
  const from = { role: "assistant" as const, model: "the client's" };
  const last = [params.messages.at(-1)?.content].flat()[0];
  if (last?.type !== "tool_result") {
    const call = { type: "tool_use" as const, id: "1", name: "toolbox__calculate", input: { expression: "6 * 7" } };
    return { ...from, stopReason: "toolUse", content: [call] };
  }
  const sum = last.content.map((block) => (block.type === "text" ? block.text : "")).join("");
  return { ...from, stopReason: "endTurn", content: { type: "text" as const, text: `It is ${sum}.` } };
});

client.setRequestHandler(mcp.ElicitRequestSchema, ({ params }) => {
  console.log("approving:", params.message);
  return { action: "accept" as const, content: { approve: true } };
});

const env = Object.fromEntries(Object.entries(process.env).flatMap(([name, value]) => (value ? [[name, value]] : [])));
await client.connect(new StdioClientTransport({ command: "troupe", args: ["mcp", "--model", "sampling"], env }));

const call = { name: "reckoner", arguments: { message: "What is 6 * 7?" } };
for await (const update of client.experimental.tasks.callToolStream(call, mcp.CallToolResultSchema, { task: {} })) {
  if (update.type === "error") throw update.error;
  if (update.type === "result") console.log("result:", update.result.content);
  else console.log(`task ${update.task.taskId} is ${update.task.status}`);
}
await client.close();
