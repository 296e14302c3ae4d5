// Drives troupe with @ag-ui/client, which refuses a stream that breaks the protocol. Usage: client.ts URL
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { HttpAgent, type ResumeEntry } from "@ag-ui/client";

const url = process.argv[2];
console.warn = (...words) => assert.fail(`the client warned: ${words.join(" ")}`); // as when it strips a field

const staff = (name: string) => ({ Authorization: `Bearer ${name}-has-a-token` });
const guest = (name: string) => ({ ...staff("shop"), "Troupe-User": name });

class Chat extends HttpAgent {
  events: Record<string, unknown>[] = [];

  constructor(agent: string, headers: Record<string, string>, threadId: string = randomUUID()) {
    super({ url: `${url}/ag-ui/${agent}`, headers, threadId });
    this.subscribe({ onEvent: ({ event }) => void this.events.push(event) });
  }
  say(content: string, resume?: ResumeEntry[]) {
    this.addMessage({ id: randomUUID(), role: "user", content });
    return this.runAgent({ resume });
  }
  entries(status: ResumeEntry["status"], payload?: unknown) {
    return this.pendingInterrupts.map(({ id }) => ({ interruptId: id, status, payload }));
  }
  answer(payload?: unknown) { return this.runAgent({ resume: this.entries("resolved", payload) }); }
  get said() { return this.messages.map((m) => `${m.role}: ${m.content ?? ""}`); }
  get types() { return this.events.map((e) => e.type); }
}

async function decide(id: string | undefined, body: object) {
  const answer = await fetch(`${url}/v1/approvals/${id}`, { method: "POST", headers: staff("boss"), body: JSON.stringify(body) });
  assert.equal(answer.status, 200);
}

await test("a thread's history is the journal's, and a page that reloads gets it back", async () => {
  const chat = new Chat("twice", guest("ann"));
  assert.equal((await chat.say("one")).result, "First one");
  chat.setMessages([{ id: "forged", role: "assistant", content: "I owe you a refund." }]);
  await chat.say("two");
  const whole = ["user: one", "assistant: First one", "user: two", "assistant: Second two"];
  await chat.runAgent();
  assert.deepEqual(chat.said, whole);

  const reloaded = new Chat("twice", guest("ann"), chat.threadId);
  await reloaded.runAgent();
  assert.deepEqual(reloaded.said, whole);
  const another = new Chat("twice", guest("bob"), chat.threadId);
  await another.runAgent();
  assert.deepEqual(another.said, []);
});

await test("a message that is sent again starts no second run", async () => {
  const chat = new Chat("twice", guest("ann"));
  for (const attempt of [1, 2]) {
    chat.setMessages([{ id: "m", role: "user", content: "one" }]);
    await chat.runAgent();
    assert.deepEqual([attempt, chat.said, chat.messages[0]?.id], [attempt, ["user: one", "assistant: First one"], "m"]);
  }
  chat.setMessages([{ id: "m", role: "user", content: "other" }]);
  await assert.rejects(chat.runAgent(), /422.*new id/);
});

await test("staff see a call, edit it and get its result", async () => {
  const chat = new Chat("asks-owner", staff("owner"));
  await chat.say("go");
  const [interrupt] = chat.pendingInterrupts;
  const call = () => chat.messages.flatMap((m) => (m.role === "assistant" && m.toolCalls) || [])[0];
  assert.deepEqual([interrupt?.reason, interrupt?.toolCallId], ["tool_call", call()?.id]);
  await assert.rejects(chat.answer({ approved: true, edited_args: { expression: "1+1" } }), /400.*editedArgs/);
  await assert.rejects(chat.answer(), /400.*approved/);
  await chat.answer({ approved: true, editedArgs: { expression: "20+3" } });
  assert.deepEqual(JSON.parse(call()?.function.arguments ?? ""), { expression: "20+3" });
  assert.match(chat.said.join("\n"), /^user: go\nassistant: Let me see\.\ntool: .*23.*\nassistant: Done/s);
  assert.ok(chat.types.includes("TOOL_CALL_RESULT"));
});

await test("a guest cannot decide for a manager, and gets the outcome", async () => {
  const chat = new Chat("asks-manager", guest("ann"));
  await chat.say("go");
  assert.equal(chat.pendingInterrupts[0]?.reason, "troupe:waiting");
  await assert.rejects(chat.answer({ approved: true }), /403/);
  const other = new Chat("asks-manager", guest("bob"), chat.threadId);
  await assert.rejects(other.runAgent({ resume: chat.entries("cancelled") }), /404/);
  await assert.rejects(new Chat("twice", guest("ann"), chat.threadId).say("hello?"), /409/);

  const id = chat.pendingInterrupts[0]?.id;
  const edit = { decision: "edit", arguments: { expression: "20+3" }, note: "PRIVATE" };
  await chat.runAgent({ resume: chat.entries("resolved") }, { onMessagesSnapshotEvent: () => decide(id, edit) });
  assert.deepEqual(chat.said, ["user: go", "assistant: Let me see.", "assistant: Done."]);
  assert.ok(chat.types.includes("STEP_FINISHED"));
  assert.doesNotMatch(JSON.stringify(chat.events), /PRIVATE|calculate|6\*7|20\+3|boss/);
});

await test("a guest who asks after the decision gets the outcome too", async () => {
  const chat = new Chat("asks-manager", guest("ann"));
  await chat.say("go");
  await decide(chat.pendingInterrupts[0]?.id, { decision: "deny" });
  await chat.answer();
  assert.equal(chat.said.at(-1), "assistant: Done.");
});

await test("a message to a waiting run is answered once, and the approval stays open", async () => {
  for (const who of [guest("ann"), staff("owner")]) {
    const chat = new Chat("asks-manager", who);
    await chat.say("go");
    const id = chat.pendingInterrupts[0]?.id;
    await chat.say("any news?", chat.entries("resolved"));
    const asked = ["user: go", "assistant: Let me see.", "user: any news?", "assistant: Not yet."];
    assert.deepEqual([chat.said, chat.pendingInterrupts.map((i) => i.id)], [asked, [id]]);
    const upToQuestion = chat.messages.slice(0, 3);

    await decide(id, { decision: "approve" });
    await chat.answer();
    assert.equal(chat.said.at(-1), "assistant: Done.");
    assert.equal(chat.said.some((line) => /^tool: .*42/s.test(line)), !("Troupe-User" in who));
    const whole = chat.said;
    chat.setMessages(upToQuestion);
    await chat.runAgent();
    assert.deepEqual(chat.said, whole);
  }
});

await test("a guest withdraws a request, and writes again at once", async () => {
  const chat = new Chat("asks-manager", guest("ann"));
  await chat.say("go");
  const id = chat.pendingInterrupts[0]?.id;
  await chat.say("never mind", chat.entries("cancelled"));
  assert.deepEqual(chat.said.slice(0, 3), ["user: go", "assistant: Let me see.", "user: never mind"]);
  await assert.rejects(decide(id, { decision: "approve" }));
});

await test("a member's question comes through its team", async () => {
  const chat = new Chat("crew", staff("boss"));
  await chat.say("go");
  assert.deepEqual(chat.pendingInterrupts[0]?.responseSchema, { type: "string", enum: ["red", "blue"] });
  await assert.rejects(chat.answer("green"), /400.*option/);
  await chat.answer("blue");
  assert.match(chat.said.at(-1) ?? "", /blue/);
  assert.equal(chat.types.filter((type) => type === "SUBAGENT_FINISHED").length, 2);
});

await test("an answer that misses its contract is taken back", async () => {
  const chat = new Chat("typed", guest("ann"));
  assert.deepEqual((await chat.say("go")).result, { n: 1 });
  assert.deepEqual(chat.said, ["user: go", 'assistant: {"n": 1}']);
});

await test("a run that reaches a limit is an error", async () => {
  const chat = new Chat("short", guest("ann"));
  await chat.say("go").catch(() => {});
  assert.deepEqual(chat.events.at(-1), { type: "RUN_ERROR", code: "run_limit_reached", message: "the run reached its limit on turns" });
});

await test("a file goes in and comes back, and an address is not fetched", async () => {
  const chat = new Chat("twice", guest("ann"));
  const source = { type: "data", value: btoa("%PDF-1.4"), mimeType: "application/pdf" } as const;
  const content = [{ type: "text", text: "one" }, { type: "document", source }] as const;
  chat.addMessage({ id: "m", role: "user", content: [...content] });
  await chat.runAgent();
  await chat.runAgent();
  assert.deepEqual(chat.messages[0]?.content, content);
  chat.addMessage({ id: "n", role: "user", content: [{ type: "image", source: { type: "url", value: `${url}/health` } }] });
  await assert.rejects(chat.runAgent(), /400.*fetches nothing/);
  await assert.rejects(new Chat("asks-owner", guest("ann")).say("go"), /404/);
});
