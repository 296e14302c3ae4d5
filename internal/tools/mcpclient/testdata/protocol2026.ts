// A server of 2026-07-28 on the TypeScript SDK: on HTTP if PORT is set, else on stdio.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { createMcpHandler, inputRequired, inputResponse, McpServer, type CallToolResult } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension, type TaskHandle } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const text = (value: unknown): CallToolResult => ({ content: [{ type: "text", text: JSON.stringify(value) }] });
const user = (words: string) => ({ role: "user" as const, content: { type: "text" as const, text: words } });
const form = inputRequired.elicit({
  message: "Who is it for?",
  requestedSchema: { type: "object", properties: { name: { type: "string" }, size: { type: "integer", default: 9 } } },
});
const motto = inputRequired.createMessage({ messages: [user("a motto")], maxTokens: 10 });

const store = new InMemoryTaskStore();
const endless: TaskHandle[] = [];
let grown = false;

const jobs: Record<string, (task: TaskHandle) => Promise<void>> = {
  async interview(task) {
    const first = await task.requireInput({ motto });
    const second = await task.requireInput({ form });
    await task.complete(text([first, second]));
  },
  async endless(task) {
    endless.push(task);
    await task.status("still going");
  },
  doomed: (task) => task.fail({ code: -32603, message: "the disk melted" }),
};

function build(): McpServer {
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 25 });
  const server = new McpServer({ name: "modern", version: "1" }, { extensions: [tasks] });

  server.registerTool("order", {}, ({ mcpReq }) => {
    if (mcpReq.inputResponses) return text([mcpReq.requestState(), mcpReq.inputResponses]);
    const page = inputRequired.elicitUrl({ message: "Pay at ", url: "http://127.0.0.1/pay" });
    return inputRequired({ inputRequests: { form, page, motto }, requestState: "basket-7" });
  });

  server.registerTool("weather", {}, ({ mcpReq }) => {
    const tools = [{ name: "lookup", inputSchema: { type: "object" as const } }];
    const ask = (messages: Parameters<typeof inputRequired.createMessage>[0]["messages"]) =>
      inputRequired({ inputRequests: { reply: inputRequired.createMessage({ messages, tools, maxTokens: 10 }) } });
    const reply = inputResponse(mcpReq.inputResponses, "reply");
    if (reply.kind !== "sampling") return ask([user("weather?")]);
    const use = [reply.result.content].flat()[0];
    if (use?.type !== "tool_use") return text(use);
    const content = [{ type: "text" as const, text: `rain in ${use.input.city}` }];
    return ask([user("weather?"), { role: "assistant", content: [use] }, { role: "user", content: [{ type: "tool_result", toolUseId: use.id, content }] }]);
  });

  for (const [name, job] of Object.entries(jobs)) {
    server.registerTool(name, {}, async (ctx) => {
      const created = await tasks.create(ctx);
      job(store.handle(created.taskId)).catch(() => {}); // it was cancelled
      return created;
    });
  }
  server.registerTool("cancelled", {}, () => text(endless.filter((task) => task.signal.aborted).length));

  const addExtra = () => server.registerTool("extra", {}, () => text("extra"));
  if (grown) addExtra();
  server.registerTool("grow", {}, () => {
    grown = true;
    addExtra();
    web?.notify.toolsChanged();
    return text("grown");
  });
  return server;
}

const web = process.env.PORT ? createMcpHandler(build) : undefined;
if (web) {
  createServer(async (req, res) => {
    const body = req.method === "POST" ? (await buffer(req)).toString() : undefined;
    const headers = req.headers as Record<string, string>;
    const response = await web.fetch(new Request(`http://${req.headers.host}${req.url}`, { method: req.method, headers, body }));
    res.writeHead(response.status, Object.fromEntries(response.headers));
    for await (const chunk of response.body ?? []) res.write(chunk);
    res.end();
  }).listen(Number(process.env.PORT), "127.0.0.1");
} else {
  serveStdio(build);
}
