// A customer's chat. The page keeps no messages: troupe sends the thread each time that it loads.
import { HttpAgent, type Message, type ResumeEntry } from "@ag-ui/client";

const list = document.querySelector("ol")!;
const status = document.querySelector("[role=status]")!;
const form = document.querySelector<HTMLFormElement>("#compose")!;
const input = form.querySelector("input")!;
const send = form.querySelector("button")!;

function show(messages: readonly Readonly<Message>[]) {
  list.replaceChildren();
  for (const { role, content } of messages) {
    if (role === "tool" || typeof content !== "string" || !content) continue;
    list.append(Object.assign(document.createElement("li"), { className: role, textContent: content }));
  }
  list.lastElementChild?.scrollIntoView();
}

/** Follows the thread's run to its end, or until a new message takes over. With no message, it only catches up. */
async function follow(agent: HttpAgent, abortController: AbortController) {
  send.disabled = true;
  status.textContent = "…";
  let failure = "";
  try {
    for (;;) {
      // Only a manager can decide what this agent waits for. An entry with no payload asks for the outcome.
      const resume = agent.pendingInterrupts.map(({ id }): ResumeEntry => ({ interruptId: id, status: "resolved" }));
      await agent.runAgent({ resume, abortController }, { onRunErrorEvent: ({ event }) => { failure = event.message; } });
      if (failure || abortController.signal.aborted || agent.pendingInterrupts.length === 0) break;
      status.textContent = "A manager is looking at this. You can write meanwhile, or come back later.";
      send.disabled = false;
    }
  } catch (error) {
    failure = String(error);
  }
  if (abortController.signal.aborted) return;
  status.textContent = failure && `Something went wrong (${failure}). Reload the page to catch up.`;
  send.disabled = false;
}

export async function openChat(troupe: string, headers: Record<string, string>) {
  // Each user's threads are their own, so every customer can have one of this name.
  const agent = new HttpAgent({ url: `${troupe}/ag-ui/support`, threadId: "support", headers });
  agent.subscribe({ onMessagesChanged: ({ messages }) => show(messages) });
  form.hidden = false;
  let reading = new AbortController();
  let following = follow(agent, reading);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const content = input.value;
    input.value = "";
    send.disabled = true;
    reading.abort(); // Hanging up leaves the run as it is.
    await following;
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    reading = new AbortController();
    following = follow(agent, reading);
  });
}
