// The files that go with a message: chosen, pasted or dropped.
import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";

const maxBytes = 5 << 20; // in base64, and with the text, that fits a request

/** @param {File} file @returns {Promise<{name: string, data: string}>} */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => {
      const url = String(reader.result);
      resolve({ name: file.name, data: url.includes(",") ? url.slice(url.lastIndexOf(",") + 1) : "" });
    });
    reader.addEventListener("error", () => reject(new Error(`${file.name} could not be read. Attach it again.`)));
    reader.readAsDataURL(file);
  });
}

export class Attachments {
  /** @type {File[]} */
  files = [];
  list = h("ul", { class: "attached", "aria-label": "Attachments" });
  #input = h("input", { type: "file", multiple: true, hidden: true, change: () => this.#chosen() });
  button = h("span", {},
    h("button", { type: "button", class: "quiet", click: () => this.#input.click() }, "Attach"),
    this.#input,
  );
  #changed;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
  }

  #chosen() {
    this.add(this.#input.files);
    this.#input.value = ""; // so that the same file can be chosen again
  }

  /** @param {FileList | null | undefined} files @returns {boolean} whether there were any */
  add(files) {
    if (!files?.length || this.button.hidden) return false;
    this.files = [...this.files, ...Array.from(files)];
    this.#draw();
    this.#changed();
    return true;
  }

  /** @param {File[]} files */
  remove(files) {
    this.files = this.files.filter((file) => !files.includes(file));
    this.#draw();
  }

  async encoded() {
    const size = this.files.reduce((sum, file) => sum + file.size, 0);
    if (size > maxBytes) throw new Error(`The files are ${bytes(size)} in all, and the limit is ${bytes(maxBytes)}.`);
    return Promise.all(this.files.map(encode));
  }

  #draw() {
    const items = this.files.map((file) => {
      const click = () => this.remove([file]);
      const remove = h("button", { type: "button", class: "quiet", "aria-label": `Remove ${file.name}`, click }, "×");
      return h("li", {}, h("span", "grow", file.name), h("span", "took", bytes(file.size)), remove);
    });
    fill(this.list, items);
  }
}
