// Says which of an agent's tools run, ask or are refused.
/** @import { AgentState, Case, Exposure, Guard } from "../../operate.ts" */
import { h } from "../lib/dom.js";

const verbs = { runs: "runs", asks: "asks", refused: "is refused" };

/** @param {Case} rule @param {number} i its place among the tool's cases */
function describeCase({ effect, when, role, why }, i) {
  const outcome = h("span", { class: "effect", "data-effect": effect }, verbs[effect], role && ` ${role}`);
  if (when) return h("li", {}, outcome, " when ", h("code", {}, when));
  return i > 0 ? h("li", {}, "otherwise ", outcome) : h("li", {}, outcome, h("span", "muted", ` (${why})`));
}

/** @param {Guard} guard @param {string} owner the agent or team whose card it is on @param {boolean} held by marks */
function ruledTool({ agent, tool, cases, pins = {} }, owner, held) {
  const marks = h("span", { class: "effect", "data-effect": "asks" }, "asks");
  return h("div", "ruled",
    h("div", {}, h("code", "chip", tool), agent !== owner && h("span", "muted", ` for ${agent.split("/").at(-1)}`)),
    h("ul", {},
      cases.map(describeCase),
      held && h("li", {}, "but ", marks, " once the run has read untrusted text and private data"),
      Object.entries(pins).map(([name, value]) =>
        h("li", {}, h("code", {}, name), " is pinned to ", h("code", {}, value)),
      ),
    ),
  );
}

/** @param {string[]} tools */
const chips = (tools) => tools.map((tool) => h("code", "chip", tool));

/** @param {AgentState} agent @returns {string[]} the patterns of its tools that no server has listed */
export function unlistedTools({ kind, tools, guards = [] }) {
  const listed = new Set(guards.map((guard) => guard.tool));
  return kind === "team" ? [] : tools.filter((tool) => !listed.has(tool));
}

/** @param {AgentState} agent @param {Exposure[]} exposures */
export function toolGroups(agent, exposures) {
  const { name, kind, tools, guards = [] } = agent;
  /** @param {Guard} guard */
  const held = ({ agent: whose, tool, cases }) => cases.some((rule) => rule.effect === "runs") &&
    exposures.some((e) => e.agent === whose && e.sends.includes(tool) && !e.unasked?.includes(tool));
  /** @param {Guard} guard */
  const effectOf = (guard) => (guard.cases.length > 1 || held(guard) ? "depends" : guard.cases[0]?.effect);
  /** @param {Guard[]} some */
  const ruled = (some) => some.map((guard) => ruledTool(guard, name, held(guard)));

  const byEffect = Map.groupBy(guards, effectOf);
  const running = byEffect.get("runs") ?? [];
  // Of a team's tools, only those that do more than run have a guard.
  const unguarded = kind === "team" ? tools.filter((tool) => !guards.some((guard) => guard.tool === tool)) : [];
  const plain = [...running.filter((guard) => !guard.pins).map((guard) => guard.tool), ...unguarded];
  const groups = [
    { effect: "runs", label: "Run", items: [...chips(plain), ...ruled(running.filter((guard) => guard.pins))] },
    { effect: "depends", label: "It depends", items: ruled(byEffect.get("depends") ?? []) },
    { effect: "asks", label: "Ask", items: ruled(byEffect.get("asks") ?? []) },
    { effect: "refused", label: "Refused", items: ruled(byEffect.get("refused") ?? []) },
    { effect: "unlisted", label: "Not listed", items: chips(unlistedTools(agent)) },
  ].filter(({ items }) => items.length > 0);
  return groups.length > 0 && h("dl", "guards", groups.map(({ effect, label, items }) =>
    h("div", { "data-key": effect }, h("dt", { class: "effect", "data-effect": effect }, label), h("dd", {}, items))));
}
