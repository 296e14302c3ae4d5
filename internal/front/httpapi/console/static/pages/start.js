// Choosing an agent, and giving it something to do.
/** @import { Agent, Visit } from "../../api.ts" */
/** @import { Message } from "../ui/composer.js" */
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { draftOf } from "../lib/drafts.js";
import { runLink, threadLink } from "../lib/format.js";
import { jsonBlock } from "../ui/code.js";
import { composer } from "../ui/composer.js";
import { empty, heading } from "../ui/states.js";

/** @param {Agent} agent @param {boolean} checked @param {() => void} change */
function card({ name, kind, description }, checked, change) {
  return h("label", "panel agent",
    h("input", { type: "radio", name: "agent", value: name, checked, change }),
    h("b", {}, name, kind === "team" && h("span", "tag", "team")),
    h("span", "muted", description),
  );
}

/** @param {Visit} visit */
export async function startPage({ query, me, signal }) {
  /** @type {{agents: Agent[]}} */
  const { agents } = await get("v1/agents", {}, signal);
  const draft = draftOf(me, "start");
  const kept = draft.read();
  const first = agents.find((agent) => agent.name === (query.get("agent") ?? kept.agent)) ?? agents[0];
  if (!first) {
    return empty("This pack has no agents", "Add one under agents in troupe.yaml, and start the server again.");
  }

  let chosen = first;
  const remember = () => draft.save({ agent: chosen.name, thread: thread.value });
  /** @type {HTMLInputElement} */
  const thread = h("input", {
    name: "thread",
    "aria-label": "Thread",
    placeholder: "Thread (optional)",
    title: "Name a thread to start a conversation, in which you can reply.",
    value: query.get("thread") ?? kept.thread,
  });

  /** @param {Message} message @param {(path: string, body: object) => Promise<{id: string}>} post */
  const deliver = async (message, post) => {
    const name = thread.value.trim();
    const run = await post("v1/runs", { agent: chosen.name, thread: name, join: name !== "", ...message });
    if (!signal.aborted) location.assign(name ? threadLink(name) : runLink(run.id));
  };
  const box = composer("Run", draft, deliver, thread);
  box.element.addEventListener("input", remember);
  box.message.toggleAttribute("data-focus");

  /** @param {string} text */
  const example = (text) => {
    const click = () => {
      box.message.value = text;
      box.element.requestSubmit();
    };
    return h("button", { click }, text);
  };
  const examples = h("div", "examples");
  const contract = h("div", "examples");
  const showChosen = () => {
    box.message.placeholder = `${chosen.schema ? "JSON for" : "Message"} ${chosen.name}`;
    box.attachments.button.hidden = chosen.schema !== undefined;
    fill(contract, chosen.schema && [h("h2", {}, "Its input must meet this schema"), jsonBlock(chosen.schema)]);
    fill(examples, chosen.examples && [h("h2", {}, "Or run an example"), ...chosen.examples.map(example)]);
  };
  showChosen();

  const cards = agents.map((agent) =>
    card(agent, agent === first, () => {
      chosen = agent;
      remember();
      showChosen();
    }),
  );
  const choices = h("div", { class: "agents", role: "radiogroup", "aria-label": "Agent" }, cards);
  return h("div", "stack narrow", heading("Start a run"), choices, box.element, examples, contract);
}
