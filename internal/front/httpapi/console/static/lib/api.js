// Calls to the HTTP API. Paths are relative, so that a proxy may serve all under a prefix.
import { find } from "./dom.js";
import { parse } from "./json.js";
import { currentToken, sessionChanged } from "./session.js";

export class ApiError extends Error {
  /** @param {number} status zero if there was no answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/** @typedef {Record<string, string | number | boolean | undefined | null>} Query */

/** @param {string} path @param {Query} query whose empty values are left out */
export function address(path, query) {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value) search.set(name, String(value));
  }
  return search.size > 0 ? `${path}?${search}` : path;
}

/** @param {string} id */
export const runPath = (id) => `v1/runs/${encodeURIComponent(id)}`;

/** @param {string} id */
export const waitPath = (id) => `v1/approvals/${encodeURIComponent(id)}`;

/** A header carries bytes, and the server compares those of UTF-8. @param {string} text */
const asBytes = (text) => Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");

/**
 * Returns a successful response, or throws an ApiError.
 * @param {string} url
 * @param {RequestInit} init
 * @param {string} token
 */
export async function request(url, init = {}, token = currentToken()) {
  const headers = new Headers(init.headers);
  if (init.body) headers.set("Content-Type", "application/json");
  if (token) headers.set("Authorization", `Bearer ${asBytes(token.replaceAll(/\p{Cc}/gu, "?"))}`);
  const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch(() => {
    init.signal?.throwIfAborted();
    find("#offline").hidden = false;
    throw new ApiError(0, "The server cannot be reached.");
  });
  find("#offline").hidden = response.status < 502;
  if (response.ok) return response;
  if (response.status === 401 && token === currentToken()) sessionChanged();
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error?.message ?? `The server answered ${response.status}.`);
}

/** @param {string} path @param {Query} query @param {AbortSignal} [signal] */
export async function get(path, query, signal) {
  const response = await request(address(path, query), { signal });
  return parse(await response.text());
}

/** @param {object | string} body a value, or its JSON */
const encode = (body) => (typeof body === "string" ? body : JSON.stringify(body));

/** @param {string} path @param {object | string} body @param {Record<string, string>} headers */
export async function post(path, body = {}, headers = {}) {
  const response = await request(path, { method: "POST", body: encode(body), headers });
  return parse(await response.text());
}

export const randomID = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");

/** FNV-1a. It only tells one person's requests apart. @param {string} text */
function checksum(text) {
  let sum = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) sum = Math.imul(sum ^ text.charCodeAt(i), 0x01000193);
  return (sum >>> 0).toString(36);
}

/**
 * Returns a post that takes effect once for each body, however often it is pressed or its answer is lost.
 * @param {string} id two with the same ID are one
 * @returns {(path: string, body?: object | string) => Promise<any>}
 */
export function once(id = randomID()) {
  return (path, body = {}) => {
    const json = encode(body);
    return post(path, json, { "Idempotency-Key": `${id}-${checksum(path + json)}` });
  };
}
