// Calls to the HTTP API. Paths are relative, so that a proxy may serve all under a prefix.
import { find } from "./dom.js";
import { parse } from "./json.js";

const tokenKey = "troupe.token";

export class ApiError extends Error {
  /** @param {number} status zero if there was no answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token empty to forget it */
export function setToken(token) {
  if (token) localStorage.setItem(tokenKey, token);
  else localStorage.removeItem(tokenKey);
}

/** @typedef {Record<string, string | number | undefined | null>} Query */

/** @param {string} path @param {Query} query whose empty values are left out */
export function address(path, query) {
  const search = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))).toString();
  return search ? `${path}?${search}` : path;
}

/** @param {string} id */
export const runPath = (id) => `v1/runs/${encodeURIComponent(id)}`;

/**
 * Returns a successful response, or throws an ApiError.
 * @param {string} url
 * @param {RequestInit} init
 * @param {string | null} token
 */
export async function request(url, init = {}, token = localStorage.getItem(tokenKey)) {
  const headers = new Headers(init.body ? { "Content-Type": "application/json" } : {});
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch(() => {
    init.signal?.throwIfAborted();
    find("#offline").hidden = false;
    throw new ApiError(0, "The server cannot be reached.");
  });
  find("#offline").hidden = response.status < 502;
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error?.message ?? `The server answered ${response.status}.`);
}

/** @param {string} path @param {Query} query @param {AbortSignal} [signal] */
export async function get(path, query, signal) {
  return parse(await (await request(address(path, query), { signal })).text());
}

/** @param {string} path @param {object | string} body a value, or its JSON */
export async function post(path, body = {}) {
  const response = await request(path, { method: "POST", body: typeof body === "string" ? body : JSON.stringify(body) });
  return parse(await response.text());
}
