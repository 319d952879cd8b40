// The page of `mmsign record --pad`: one take after another, into a data set.

import { fill, html } from "../dom.js";
import { sentence } from "../format.js";
import { Sender } from "../pad/sender.js";
import { SignaturePad } from "../pad/signature-pad.js";
import { Failure, requestJson } from "../request.js";
import { confirmed } from "../widgets/dialogs.js";

/** @typedef {{ title: string, writer: string, takes: string[], wanted: number | null, is_over: boolean }} Progress */

/** The command prints it in the page's address, so that no other page or user can add takes. */
const key = location.hash.slice(1);
const [pad, sender] = [new SignaturePad(), new Sender()];
const heading = html("h1");
const prompt = html("p", { class: "names" });
const result = html("div", { class: "result", role: "status" });
const keepButton = html("button", { class: "primary", onclick: () => shown(keep) }, "Keep");
const undoButton = html("button", { onclick: () => shown(deleteLast) }, "Delete the last take");
const finishButton = html("button", { onclick: () => shown(finish) }, "Finish");
const clearButton = html("button", { onclick: () => pad.clear() }, "Clear");
const controls = html(
  "div",
  { class: "stack controls" },
  html("div", { class: "row" }, keepButton, clearButton),
  result,
);
const main = html(
  "main",
  {},
  heading,
  html(
    "div",
    { class: "signing" },
    prompt,
    pad,
    controls,
    html("div", { class: "row uploads" }, undoButton, finishButton),
  ),
);
/** @type {string[]} */
let takes = [];

/**
 * @param {string} path
 * @param {import("../request.js").Options} [options]
 */
async function call(path, options) {
  /** @type {Progress} */
  const progress = await requestJson(path, key, options);
  const { title, writer, wanted, is_over } = progress;
  takes = progress.takes;
  heading.textContent = title;
  prompt.textContent = `Take ${takes.length + 1}${wanted ? ` of ${wanted}` : ""}: ${writer} may sign now.`;
  undoButton.hidden = !takes.length;
  if (!is_over) return;
  fill(main, heading, html("p", { role: "status", class: "message good" }, `Finished. Takes kept: ${takes.length}.`));
  // If this is lost, the command ends by itself a little later.
  if (path !== "finish") await requestJson("finish", key, { method: "POST" }).catch(() => {});
}

async function keep() {
  if (sender.isBusy || pad.isWriting) return;
  const body = pad.take();
  if (!body && !sender.canRetry) return result.hasChildNodes() || say("Sign on the pad first.", "plain");
  await sender.send(body && ((headers) => call("takes", { method: "POST", headers, body })));
  say(`Take ${takes.length} is kept.`, "good");
}

async function deleteLast() {
  const number = takes.length;
  if (!(await confirmed(`Delete take ${number}?`, "Its file is deleted for good.", "Delete take"))) return;
  await call(`takes/${encodeURIComponent(takes[number - 1])}`, { method: "DELETE" });
  say(`Take ${number} is deleted.`, "plain");
}

async function finish() {
  const isUnsaved = !pad.isEmpty || sender.canRetry;
  if (isUnsaved && !(await confirmed("Finish without the last signature?", "It has not been kept.", "Finish"))) return;
  await call("finish", { method: "POST" });
}

/** @param {() => Promise<unknown>} work */
async function shown(work) {
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const cause =
      error.code === "no_answer"
        ? "No answer came. The terminal of mmsign record says what is kept."
        : sentence(error.message);
    say(sender.canRetry ? `${cause} Keep sends the same take again.` : cause, "bad");
  }
}

/**
 * @param {string} text
 * @param {import("../words.js").Tone} tone
 */
function say(text, tone) {
  fill(result, html("p", { class: `message ${tone}` }, text));
}

fill(document.body, main);
shown(() => call("takes"));
