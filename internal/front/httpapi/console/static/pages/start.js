/** @import { Agent, Visit } from "../../api.ts" */
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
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
export async function startPage({ query, signal }) {
  /** @type {{agents: Agent[]}} */
  const { agents } = await get("v1/agents", {}, signal);
  const first = agents.find((agent) => agent.name === query.get("agent")) ?? agents[0];
  if (!first) return empty("This pack has no agents", "Add one under agents in troupe.yaml, and start the server again.");

  let chosen = first;
  const thread = h("input", { name: "thread", "aria-label": "Thread", placeholder: "Thread (optional)", title: "Runs in one thread share a conversation." });
  const { element, message } = composer("Run", () => ({ agent: chosen.name, thread: thread.value.trim() }), thread);
  const examples = h("div", "examples"), contract = h("div", "examples");
  /** @param {string} text */
  const start = (text) => {
    message.value = text;
    element.requestSubmit();
  };
  /** @param {Agent} agent */
  const choose = (agent) => {
    chosen = agent;
    message.placeholder = `${agent.schema ? "JSON for" : "Message"} ${agent.name}`;
    fill(contract, agent.schema && [h("h2", {}, "Its input must meet this schema"), jsonBlock(agent.schema)]);
    fill(examples, agent.examples && h("h2", {}, "Or run an example"), agent.examples?.map((text) => h("button", { click: () => start(text) }, text)));
  };
  choose(first);
  message.toggleAttribute("data-focus");
  const cards = agents.map((agent) => card(agent, agent === first, () => choose(agent)));
  return h("div", "stack narrow", heading("Start a run"), h("div", { class: "agents", role: "radiogroup", "aria-label": "Agent" }, cards), element, examples, contract);
}
