/** @import { Limits, Visit, Wiring } from "../../api.ts" */
/** @import { Child } from "../lib/dom.js" */
import { address, get } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { amount, cost, count, duration, number } from "../lib/format.js";
import { poll } from "../lib/time.js";
import { heading, status, table } from "../ui/states.js";

/** @param {Limits} limits */
function describeLimits({ turns, tokens, cost: usd, time_ms: ms }) {
  return [turns && count(turns, "turn"), tokens && `${amount(tokens)} tokens`, usd && cost(usd), ms && duration(ms)].filter(Boolean).join(" · ");
}

/** @param {string} title @param {string[]} columns @param {(Child | Child[])[][]} rows */
function section(title, columns, rows) {
  const body = h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell, i) => h("td", { "data-label": columns[i] }, h("div", {}, cell))))));
  return rows.length > 0 && h("section", {}, h("h2", {}, title), table(columns, body));
}

/** @param {string | undefined} text */
const detail = (text) => text && h("p", "muted", text);

/** @param {Wiring} wiring */
function sections({ agents, models, servers, errors, warnings }) {
  return [
    ...errors.map((text) => h("p", "notice bad", text)),
    ...warnings.map((text) => h("p", "notice warn", text)),
    section("Agents and teams", ["Name", "Status", "Model", "Tools", "Limits"], agents.map((a) => [
      [h("a", { class: "name", href: address("#/", { agent: a.name }) }, a.name), a.kind === "team" && h("span", "tag", "team"), a.contract === "json" && h("span", "tag", "JSON"), detail(a.description)],
      status(a.status),
      [a.model, ...(a.fallback ?? [])].join(" → "),
      h("div", "chips", a.tools.map((tool) => h("code", {}, tool))),
      describeLimits(a.limits),
    ])),
    section("Models", ["Name", "Status", "Provider", "Model"], models.map((m) => [
      h("b", {}, m.name), status(m.status), m.provider, [m.model && h("code", {}, m.model), detail(m.detail)],
    ])),
    section("Servers", ["Name", "Status", "Transport", "Target", "Tools"], servers.map((s) => [
      [h("b", {}, s.name), s.required && h("span", "tag", "required")],
      status(s.status),
      [s.transport, detail(s.protocol && `MCP ${s.protocol}`)],
      [s.target && h("code", {}, s.target), detail(s.detail)],
      number(s.tools),
    ])),
  ];
}

/** @param {Visit} visit */
export async function wiringPage({ signal }) {
  const body = h("div", "stack wiring"), station = h("span", "muted");
  const update = async () => {
    /** @type {Wiring} */
    const wiring = await get("agents", {}, signal);
    station.textContent = wiring.station ? `station ${wiring.station}` : "";
    refresh(body, sections(wiring));
  };
  await update();
  poll(signal, 10_000, update);
  return h("div", "stack", heading("Wiring", station), body);
}
