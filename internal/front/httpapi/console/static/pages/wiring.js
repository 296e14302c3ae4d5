/** @import { Limits, Visit } from "../../api.ts" */
/** @import { AgentState, Exposure, Health, Wiring } from "../../operate.ts" */
import { address, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, cost, count, duration, number } from "../lib/format.js";
import { poll } from "../lib/time.js";
import { toolGroups, unlistedTools } from "../operate/guards.js";
import { redraw } from "../operate/live.js";
import { cards, notice, remark, section, withheld } from "../operate/parts.js";
import { heading, status } from "../ui/states.js";

/** @param {Limits} limits */
function describeLimits({ turns, tokens, cost: usd, time_ms: ms }) {
  return [
    turns && count(turns, "turn"), tokens && `${amount(tokens)} tokens`, usd && cost(usd), ms && duration(ms),
  ].filter(Boolean);
}

/** @param {AgentState} agent @param {Exposure[]} exposures */
function agentCard(agent, exposures) {
  const { name, kind, problems = [] } = agent;
  const partlyKnown = agent.status === "ok" && unlistedTools(agent).length > 0;
  const models = [agent.model, ...(agent.fallback ?? [])].join(" → ");
  return h("article", { class: "panel wired", "data-key": name },
    h("div", "about",
      h("header", {},
        h("h3", {}, agent.status === "error" ? name : h("a", { href: address("#/", { agent: name }) }, name)),
        kind === "team" && h("span", "tag", "team"),
        agent.contract === "json" && h("span", "tag", "JSON"),
        status(partlyKnown ? "unchecked" : agent.status),
      ),
      remark(agent.description),
      remark([models && `Model ${models}`, ...describeLimits(agent.limits)].filter(Boolean).join(" · ")),
    ),
    h("div", "tools",
      problems.map((problem) => notice("bad", problem)),
      toolGroups(agent, exposures) || (kind !== "team" && remark("No tools.")),
      partlyKnown && remark("A server has not listed these tools: it is down, slow to start, or waits for a sign-in."),
      kind === "team" && remark("Each member also has its own tools, under its own rules."),
    ),
  );
}

/** @param {Exposure} exposure */
function exposureNotice({ agent, untrusted, private: secret, sends, unasked = [], change }) {
  const guard = unasked.length > 0
    ? `${unasked.join(", ")} can then run with no approval.`
    : "Such a call then waits for an approval.";
  return notice(unasked.length > 0 ? "bad" : "plain",
    h("b", {}, agent), ` can read untrusted text (${untrusted.join(", ")}) and private data (${secret.join(", ")}),`,
    ` and send data out (${sends.join(", ")}). ${guard} To keep the three apart, ${change}.`,
  );
}

/** @param {Wiring} wiring */
function agentSections({ agents, exposures = [] }) {
  return [
    section("Agents and teams", agents.map((agent) => agentCard(agent, exposures))),
    exposures.length > 0 && section("Where data could leak", exposures.map(exposureNotice)),
  ];
}

/** Those that no agent's card shows. @param {Wiring} wiring */
function notices({ agents, errors, warnings }) {
  const shown = new Set(agents.flatMap((agent) => agent.problems ?? []));
  return [
    ...errors.filter((text) => !shown.has(text)).map((text) => notice("bad", text)),
    ...warnings.map((text) => notice("warn", text)),
  ];
}

/** @param {Wiring} wiring @param {number} since the milliseconds since it came */
function healthSections({ models, servers }, since) {
  /** @param {Health} part */
  const age = ({ age_ms: ms, status: state }) => {
    if (ms === undefined) return state === "unchecked" && "no answer yet";
    return `${duration(Math.ceil((ms + since) / 1000) * 1000)} ago`;
  };
  const modelRows = models.map((m) => ({
    key: m.name,
    cells: [
      h("b", {}, m.name),
      status(m.status),
      age(m),
      m.provider,
      [m.model && h("code", {}, m.model), remark(m.detail)],
    ],
  }));
  const serverRows = servers.map((s) => ({
    key: s.name,
    cells: [
      [h("b", {}, s.name), s.required && h("span", "tag", "required")],
      status(s.status),
      age(s),
      [s.transport, remark(s.protocol && `MCP ${s.protocol}`)],
      [s.target && h("code", {}, s.target), remark(s.detail)],
      s.status === "ok" && number(s.tools),
    ],
  }));
  return [
    models.length > 0 && section("Models", cards(["Name", "Status", "Checked", "Provider", "Model"], modelRows)),
    servers.length > 0 &&
      section("Servers", cards(["Name", "Status", "Checked", "Transport", "Target", "#Tools"], serverRows)),
  ];
}

/** @param {Visit} visit */
export async function wiringPage({ signal }) {
  /** @returns {Promise<{wiring: Wiring, came: number}>} */
  const load = async () => ({ wiring: await get("agents", {}, signal), came: performance.now() });
  let latest = await load();
  if (!latest.wiring.models) {
    return withheld("Wiring", "Your token reaches only a part of the pack, and the wiring is the whole pack's.");
  }
  const top = h("div", "stack");
  const health = h("div", "stack health");
  const agents = h("div", "stack");
  const drawHealth = () => redraw(health, healthSections(latest.wiring, performance.now() - latest.came));
  const draw = () => {
    const { wiring } = latest;
    redraw(top, heading("Wiring", wiring.station && h("span", "muted", `station ${wiring.station}`)), notices(wiring));
    drawHealth();
    redraw(agents, agentSections(wiring));
  };
  draw();
  poll(signal, 5000, async () => {
    latest = await load();
    draw();
  });
  // The reports go on ageing while no new one comes.
  const clock = setInterval(drawHealth, 1000);
  signal.addEventListener("abort", () => clearInterval(clock));
  return h("div", "stack operate", top, health, agents);
}
