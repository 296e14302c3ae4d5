// What the two TypeScript clients share: the model that they offer, and their user.
import assert from "node:assert/strict";

const TURNS = 25;

export const [mode, url] = process.argv.slice(2);
export const info = { name: "typescript", version: "1" };
export const capabilities = { sampling: { tools: {} }, elicitation: { form: {} } };
export const call = { name: "agent", arguments: { message: "go" } };
export const requestInit = { headers: { Authorization: "Bearer ann" } };

const seen = { turns: 0, approvals: 0 };

/** Calls two tools in each turn but the last. One call needs an approval. */
export function complete(params: { messages: unknown[]; tools?: { name: string }[] }) {
  const turn = ++seen.turns;
  assert.equal(params.messages.length, 2 * turn - 1);
  assert.ok(params.tools?.some((tool) => tool.name === "count"));
  const from = { role: "assistant" as const, model: "scripted" };
  if (turn === TURNS) {
    return { ...from, stopReason: "endTurn", content: { type: "text" as const, text: `{"turns":${turn}}` } };
  }
  const content = ["count", turn === 7 ? "refund" : "count"].map((name, i) => ({
    type: "tool_use" as const,
    id: `${turn}-${i}`,
    name,
    input: { turn, i },
  }));
  return { ...from, stopReason: "toolUse", content };
}

export function approve(params: { message: string }) {
  seen.approvals++;
  assert.match(params.message, /refund.*\n\{"i":1,"turn":7\}/);
  return { action: "accept" as const, content: { approve: true } };
}

export function check(result: Record<string, unknown>) {
  assert.deepEqual(result.structuredContent, { turns: TURNS });
  assert.deepEqual(seen, { turns: TURNS, approvals: 1 });
}
