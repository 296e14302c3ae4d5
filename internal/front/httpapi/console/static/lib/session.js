// Who this tab is. It holds its own copy of the token, so that it never acts as someone whom it does not show.

const tokenKey = "troupe.token";

let token = localStorage.getItem(tokenKey) ?? "";

/** @type {(() => void) | undefined} */
let listener;

export const currentToken = () => token;

/** @param {string} value empty to forget it */
export function setToken(value) {
  token = value;
  if (value) localStorage.setItem(tokenKey, value);
  else localStorage.removeItem(tokenKey);
}

/**
 * Calls back once, when the page may no longer be that of the user whom it shows.
 * @param {(() => void) | undefined} callback replaces any earlier one
 */
export function onSessionChange(callback) {
  listener = callback;
}

export function sessionChanged() {
  const callback = listener;
  listener = undefined;
  callback?.();
}

/** Calls back whenever another tab signs in or out. @param {() => void} callback */
export function followOtherTabs(callback) {
  addEventListener("storage", () => {
    const stored = localStorage.getItem(tokenKey) ?? "";
    if (stored === token) return;
    token = stored;
    callback();
  });
}
