/** @import { Part, Usage } from "../../api.ts" */

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n of tokens */
export function amount(n) {
  if (n >= 1e6) return `${Number((n / 1e6).toFixed(2))}M`;
  return n >= 1e4 ? `${Number((n / 1e3).toFixed(1))}k` : number(n);
}

/** Finely enough to show a cheap run. @param {number} usd */
export const cost = (usd) => `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: usd < 1 ? 4 : 2 })}`;

/** @param {Pick<Usage, "cost_usd" | "estimated" | "unpriced">} usage @returns {string} never "$0.00" for a cost that is not known */
export function costOf({ cost_usd: usd, estimated, unpriced }) {
  if (unpriced) return usd > 0 ? `${cost(usd)} + unknown` : "unknown";
  return estimated && usd > 0 ? `~${cost(usd)}` : cost(usd);
}

/** @param {Usage} usage */
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;

/** @param {Usage} usage */
export const cachedShare = (usage) => usage.cached_input_tokens / (usage.input_tokens || 1);

/** @param {number} share */
export const percent = (share) => `${Math.floor(share * 100)}%`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return ms < 1 ? "<1 ms" : `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(1))} s`;
  return ms < 3_600_000 ? `${Number((ms / 60_000).toFixed(1))} min` : `${Number((ms / 3_600_000).toFixed(1))} h`;
}

/** @param {string} time @returns {string} such as "5m ago" or "in 3d" */
export function relative(time) {
  const minutes = (Date.parse(time) - Date.now()) / 60_000, size = Math.abs(minutes);
  if (size < 1) return minutes > 0.1 ? "in under a minute" : "just now";
  /** @type {[number, string]} */
  const [unit, name] = size < 60 ? [1, "m"] : size < 48 * 60 ? [60, "h"] : [24 * 60, "d"];
  const span = `${Math.round(size / unit)}${name}`;
  return minutes > 0 ? `in ${span}` : `${span} ago`;
}

/** @param {string} name such as limit_reached */
export const words = (name) => name.replaceAll("_", " ");

/** @param {Part[] | undefined} parts @param {string} type */
export const partsText = (parts, type = "text") => (parts ?? []).flatMap((part) => (part.type === type && part.text) || []).join("\n");

/** @param {string} text @returns {string} as much as one line can show */
export const preview = (text) => text.slice(0, 240).replaceAll(/\s+/g, " ");

/** @param {string} id */
export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;
