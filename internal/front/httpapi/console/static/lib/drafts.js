// What has been typed and not sent. It lasts as long as the tab, and is kept apart for each user.
/** @import { Me } from "../../api.ts" */

/**
 * @typedef {object} Draft
 * @property {() => Record<string, string>} read
 * @property {(fields: Record<string, string>) => void} save
 * @property {() => void} clear
 */

/** @param {Me} me @param {string} place @returns {Draft} */
export function draftOf(me, place) {
  const key = `troupe.draft.${JSON.stringify([me.pack, me.id, place])}`;
  const read = () => JSON.parse(sessionStorage.getItem(key) ?? "{}");
  const clear = () => sessionStorage.removeItem(key);
  /** @param {Record<string, string>} fields */
  const save = (fields) => {
    try {
      sessionStorage.setItem(key, JSON.stringify({ ...read(), ...fields }));
    } catch {
      clear(); // it has outgrown the storage, and an older draft must not pass for it
    }
  };
  return { read, save, clear };
}
