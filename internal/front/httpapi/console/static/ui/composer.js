// The box in which a message is written.
/** @import { Child } from "../lib/dom.js" */
/** @import { Draft } from "../lib/drafts.js" */
import { once, randomID } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Attachments } from "./attachments.js";
import { form } from "./states.js";

/** @typedef {{input: string, attachments: {name: string, data: string}[]}} Message */

/**
 * Makes a box that keeps its draft, and sends it once however often it is pressed.
 * @param {string} verb
 * @param {Draft} draft
 * @param {(message: Message, post: ReturnType<typeof once>) => Promise<unknown>} deliver
 * @param {Child[]} beside the button
 */
export function composer(verb, draft, deliver, ...beside) {
  // The ID outlives a reload, after which a message whose answer was lost may be sent again.
  let { id = randomID() } = draft.read();
  let delivered = false;

  const edited = () => {
    if (delivered) id = randomID(); // the same words are now a new message
    delivered = false;
    draft.save({ id, text: message.value });
  };
  const attachments = new Attachments(edited);

  const send = async () => {
    const input = message.value;
    const { files } = attachments;
    if (!input.trim() && files.length === 0) return message.focus();
    await deliver({ input, attachments: await attachments.encoded() }, once(id));
    delivered = true;
    draft.clear();
    attachments.remove(files);
    if (message.value.startsWith(input)) message.value = message.value.slice(input.length);
    if (message.value) edited(); // what was typed meanwhile
  };

  /** @param {KeyboardEvent} event */
  const keydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  };
  /** @param {ClipboardEvent} event a spreadsheet's cells come as text, and also as a picture */
  const paste = (event) => {
    const data = event.clipboardData;
    if (!data?.getData("text/plain") && attachments.add(data?.files)) event.preventDefault();
  };
  /** @param {DragEvent} event */
  const drop = (event) => {
    if (attachments.add(event.dataTransfer?.files)) event.preventDefault();
  };

  /** @type {HTMLTextAreaElement} */
  const message = h("textarea", { name: "input", "aria-label": "Message", input: edited, keydown, paste, drop });
  message.value = draft.read().text ?? "";
  const buttons = h("div", "buttons",
    attachments.button,
    beside,
    h("kbd", {}, "Ctrl + Enter"),
    h("button", "primary", verb),
  );
  /** @type {HTMLFormElement} */
  const element = form("panel composer", send, message, attachments.list, buttons);
  return { element, message, attachments };
}
