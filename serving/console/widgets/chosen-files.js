// The files that will be sent with the next signature, each in plain view.

import { fill, html } from "../dom.js";
import { field, select } from "./forms.js";

const ORDERS = ["two-lane", "four-lane"].flatMap((lanes) =>
  ["plain", "reordered"].flatMap((order) => [`${lanes},${order},i-first`, `${lanes},${order},q-first`]),
);
const LAYOUTS = Object.fromEntries(["reordered", "plain", "four-lane", ...ORDERS].map((layout) => [layout, layout]));

export class ChosenFiles {
  /** @type {File[]} */
  #files = [];
  #list = html("ul", { class: "files" });
  #layout = select({ "": "As the settings say", ...LAYOUTS });
  #layoutField = field("Layout of the capture", this.#layout);
  #onAdd;

  /** @param {() => void} onAdd */
  constructor(onAdd) {
    this.#onAdd = onAdd;
    const chooser = html("input", { type: "file", multiple: true, hidden: true });
    chooser.addEventListener("change", () => {
      this.#onAdd();
      this.add([...(chooser.files ?? [])]);
      chooser.value = "";
    });
    const choose = html("button", { type: "button", onclick: () => chooser.click() }, "Choose files");
    const hint = html("span", { class: "hint" }, "A pen file, or a radar capture with all its parts and its settings.");
    this.element = html(
      "div",
      { class: "stack uploads" },
      html("div", { class: "row" }, choose, hint),
      chooser,
      this.#list,
      this.#layoutField,
    );
    this.#draw();
  }

  get isEmpty() {
    return !this.#files.length;
  }

  /**
   * A file that is chosen twice is listed once.
   * @param {File[]} files
   */
  add(files, layout = this.#layout.value) {
    this.#layout.value = layout;
    /** @param {File} file */
    const identity = (file) => `${file.name}/${file.size}/${file.lastModified}`;
    this.#files = [...new Map([...this.#files, ...files].map((file) => [identity(file), file])).values()];
    this.#draw();
  }

  /** The list is then empty, so nothing is sent twice unasked. */
  take() {
    const taken = { files: this.#files, layout: this.#layout.value };
    this.#files = [];
    this.#layout.value = "";
    this.#draw();
    return taken;
  }

  #draw() {
    const items = this.#files.map((file) => {
      const onclick = () => {
        this.#files = this.#files.filter((one) => one !== file);
        this.#draw();
        this.element.querySelector("button")?.focus();
      };
      return html(
        "li",
        {},
        html("span", {}, file.name),
        html("button", { type: "button", "aria-label": `Remove ${file.name}`, onclick }, "Remove"),
      );
    });
    fill(this.#list, items);
    this.#layoutField.hidden = !this.#files.some((file) => /\.(bin|raw|pcap|pcapng)$/i.test(file.name));
  }
}
