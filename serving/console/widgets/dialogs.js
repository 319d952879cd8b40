// Modal dialogs. Each leaves the page when it closes, so that a key or a reference does not linger there.

import { html } from "../dom.js";

/** @typedef {import("../dom.js").Child} Child */

/**
 * Gives the value of the button that closed it, or "" after Escape.
 * @param {string} title
 * @param {Child[]} content
 * @param {Child[]} [buttons]
 * @returns {Promise<string>}
 */
export function showDialog(title, content, buttons = [html("button", {}, "Close")]) {
  const form = html("form", { method: "dialog", class: "row" }, buttons);
  const dialog = html(
    "dialog",
    { "aria-label": title },
    html("div", { class: "stack" }, html("h2", {}, title), content, form),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}

/**
 * Cancel has the focus, so a stray Enter does no harm.
 * @param {string} question It names what is at stake.
 * @param {string} consequence
 * @param {string} verb
 */
export async function confirmed(question, consequence, verb) {
  const buttons = [
    html("button", { autofocus: true }, "Cancel"),
    html("button", { value: "yes", class: "danger" }, verb),
  ];
  return (await showDialog(question, [html("p", {}, consequence)], buttons)) === "yes";
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close("");
}
