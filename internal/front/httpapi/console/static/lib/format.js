/** @import { Mark, Part, Usage } from "../../api.ts" */

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n of tokens */
export function amount(n) {
  if (n >= 1e6) return `${Number((n / 1e6).toFixed(2))}M`;
  return n >= 1e4 ? `${Number((n / 1e3).toFixed(1))}k` : number(n);
}

/** Finely enough that no sum above zero reads as zero. @param {number} usd */
export function cost(usd) {
  if (usd > 0 && usd < 0.001) return `$${usd.toLocaleString("en", { maximumSignificantDigits: 2 })}`;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: usd < 1 ? 4 : 2 })}`;
}

/** @param {number} n */
export function bytes(n) {
  if (n < 1024) return count(n, "byte");
  return n < 1 << 20 ? `${Math.round(n / 1024)} KiB` : `${Number((n / (1 << 20)).toFixed(1))} MiB`;
}

/**
 * @param {Pick<Usage, "cost_usd" | "estimated" | "unpriced">} usage
 * @returns {string} never "$0.00" for a cost that is not known
 */
export function costOf({ cost_usd: usd, estimated, unpriced }) {
  if (unpriced) return usd > 0 ? `${cost(usd)} + unknown` : "unknown";
  return estimated && usd > 0 ? `~${cost(usd)}` : cost(usd);
}

/** @param {Usage} usage */
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;

/** @param {Usage} usage */
export const cachedShare = (usage) => usage.cached_input_tokens / (usage.input_tokens || 1);

/** Rounds to the nearest, but never to all or to none. @param {number} share */
export function percent(share) {
  const whole = Math.round(share * 100);
  if (whole === 0 && share > 0) return "<1%";
  return whole === 100 && share < 1 ? ">99%" : `${whole}%`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return ms < 1 ? "<1 ms" : `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(1))} s`;
  return ms < 3_600_000 ? `${Number((ms / 60_000).toFixed(1))} min` : `${Number((ms / 3_600_000).toFixed(1))} h`;
}

/** @param {string} time @returns {string} such as "5m ago" or "in 3d" */
export function relative(time) {
  const minutes = (Date.parse(time) - Date.now()) / 60_000;
  const size = Math.abs(minutes);
  if (size < 1) return minutes > 0.02 ? "in under a minute" : "just now";
  let span = `${Math.round(size / (24 * 60))}d`;
  if (size < 48 * 60) span = `${Math.round(size / 60)}h`;
  if (size < 60) span = `${Math.round(size)}m`;
  return minutes > 0 ? `in ${span}` : `${span} ago`;
}

/** @param {string} time @returns {string} by this browser's clock */
export function dayAndMinute(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString("en", {
    year, weekday: "short", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
  });
}

/** Gives each RFC 3339 time in one of the server's reasons by this browser's clock. @param {string} reason */
export const withLocalTimes = (reason) =>
  reason.replaceAll(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)/g, dayAndMinute);

/** @param {string} name such as limit_reached */
export const words = (name) => name.replaceAll("_", " ");

/** @param {Part[] | undefined} parts @param {string} type */
export const partsText = (parts, type = "text") =>
  (parts ?? []).flatMap((part) => (part.type === type && part.text) || []).join("\n");

/** @param {string} text @returns {string} as much as one line can show */
export const preview = (text) => text.slice(0, 240).replaceAll(/\s+/g, " ");

/** @param {string} id */
export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;

/** @param {string} name @param {string} [of] one of its runs, if the thread is someone else's */
export function threadLink(name, of) {
  const link = `#/threads/${encodeURIComponent(name)}`;
  return of ? `${link}?of=${encodeURIComponent(of)}` : link;
}

/** @param {Mark} mark */
export function markText({ kind, source, tool }) {
  const from = { call: tool, input: "the input", message: "a message" }[source];
  return `${kind === "untrusted" ? "Untrusted text" : "Private data"} from ${from}`;
}
