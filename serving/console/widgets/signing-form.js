// What verifying and enrolling share: a signer's name, the pad and the files, and sending them once.

import { address } from "../address.js";
import { fill, html } from "../dom.js";
import { sentence } from "../format.js";
import { Sender } from "../pad/sender.js";
import { SignaturePad } from "../pad/signature-pad.js";
import { Failure } from "../request.js";
import { ChosenFiles } from "./chosen-files.js";
import { field } from "./forms.js";

/** @typedef {import("../dom.js").Child} Child */
/**
 * @typedef {object} Purpose
 * @property {string} screen
 * @property {string} verb On the button.
 * @property {Child[]} [fields] Beside the name.
 * @property {() => void} [onNewSigner] The name was changed.
 * @property {(name: string, signer: Schema<"Signer"> | null) => void} onLookUp With null for one who is not enrolled.
 * @property {(name: string, body: FormData) => (headers: Record<string, string>) => Promise<Result>} prepare
 */
/** @typedef {{ tone: import("../words.js").Tone, title: string, content?: Child[] }} Result */

/** Another file or layout mends these refusals, so all that was sent goes back on the list. */
const MENDABLE = ["no_settings", "bad_settings", "missing_part", "contradiction"];

export class SigningForm {
  #session;
  #purpose;
  #name;
  #pad = new SignaturePad();
  #files = new ChosenFiles(() => this.clearResult());
  #sender = new Sender();
  #advice = html("p", { class: "hint", role: "status" });
  #request = html("p", { class: "hint", role: "status" });
  #result = html("div", { class: "result", role: "status" });
  #button;
  /** Whether the name is more than half typed. What is then on the pad or the list is that signer's. */
  #isNamed;

  /**
   * @param {Context} context
   * @param {Purpose} purpose
   * @param {Child} [status] Stands under the buttons.
   */
  constructor({ session, query }, purpose, status) {
    this.#session = session;
    this.#purpose = purpose;
    const value = query.get("signer");
    this.#name = html("input", {
      value,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      "data-focus": !value,
    });
    this.#name.addEventListener("input", () => this.#renamed());
    this.#isNamed = Boolean(value);
    this.#name.addEventListener("change", () => {
      this.#isNamed = Boolean(this.name);
      this.#lookUp();
    });
    this.#pad.addEventListener("input", () => this.#inked());
    this.#button = html("button", { class: "primary", onclick: () => this.#submit() }, purpose.verb);
    const clear = html("button", { onclick: () => this.#clear() }, "Clear");
    // Whatever changes in size comes last, so that neither the pad nor a button moves under a hand.
    this.element = html(
      "div",
      { class: "signing" },
      html("div", { class: "names" }, field("Signer", this.#name), purpose.fields ?? []),
      this.#pad,
      html(
        "div",
        { class: "stack controls" },
        html("div", { class: "row" }, this.#button, clear),
        this.#advice,
        this.#request,
        this.#result,
        status,
      ),
      this.#files.element,
    );
    this.#lookUp();
  }

  get name() {
    return this.#name.value.trim();
  }

  /** Leaves nothing of this signer on the screen. */
  nextSigner() {
    this.#name.value = "";
    this.#clear();
    this.#renamed();
    this.#name.focus();
  }

  /** Tells before they sign that a signer is unknown or must wait. Sending tells it too, so a failure can pass. */
  async #lookUp() {
    const { name } = this;
    if (!name) return;
    try {
      const signer = await this.#session.findSigner(name);
      if (name === this.name) this.#purpose.onLookUp(name, signer);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
    }
  }

  /** @param {string} text About the signer, until their name is changed or a signature is sent. */
  advise(text) {
    this.#advice.textContent = text;
  }

  #renamed() {
    history.replaceState(null, "", address(this.#purpose.screen, { signer: this.name }));
    this.#sender = new Sender(); // Whatever the last one still awaits is another signer's.
    this.#button.ariaBusy = "false";
    if (this.#isNamed) this.#clear();
    this.#isNamed = false;
    this.clearResult();
    this.advise("");
    this.#purpose.onNewSigner?.();
  }

  #inked() {
    if (this.#pad.isEmpty) return;
    // Touching the pad does not take the focus, so a phone's keyboard would stay open and the name unchecked.
    this.#name.blur();
    this.clearResult();
  }

  #clear() {
    this.#pad.clear();
    this.#files.take();
    this.clearResult();
  }

  /** A lost answer stays on offer, since its signature has been judged or enrolled, for all that is known. */
  clearResult() {
    this.#ask("");
    if (!this.#sender.isBusy && !this.#sender.canRetry) fill(this.#result);
  }

  async #submit() {
    const [{ name }, sender] = [this, this.#sender];
    if (sender.isBusy) return;
    const isBlank = this.#pad.isEmpty && this.#files.isEmpty;
    if (!name) return this.#ask("Name the signer first.", this.#name);
    if (this.#pad.isWriting) return this.#ask("Finish signing first.");
    if (isBlank && sender.canRetry) return this.#send(sender, name, null);
    // A second click finds the pad blank, and must leave the first one's result as it is.
    if (isBlank) return this.#result.hasChildNodes() ? undefined : this.#ask("Sign on the pad, or choose a file.");
    await this.#send(sender, name, this.#submission(sender, name));
  }

  /**
   * @param {string} text
   * @param {HTMLElement} [control]
   */
  #ask(text, control) {
    this.#request.textContent = text;
    control?.focus({ preventScroll: true });
  }

  /**
   * @param {Sender} sender
   * @param {string} name
   * @returns {import("../pad/sender.js").Submission}
   */
  #submission(sender, name) {
    const [ink, { files, layout }, body] = [this.#pad.take(), this.#files.take(), new FormData()];
    const sent = ink ? [ink, ...files] : files;
    for (const file of sent) body.append("file", file);
    if (layout) body.append("layout", layout);
    const send = this.#purpose.prepare(name, body);
    return async (headers) => {
      try {
        this.#show(sender, await send(headers));
      } catch (error) {
        if (error instanceof Failure && MENDABLE.includes(error.code) && sender === this.#sender)
          this.#files.add(sent, layout);
        throw error;
      }
    };
  }

  /**
   * @param {Sender} sender
   * @param {string} name
   * @param {import("../pad/sender.js").Submission | null} submission Null sends the unanswered one again.
   */
  async #send(sender, name, submission) {
    if (sender.isBusy) return;
    this.advise("");
    this.#ask("", this.#button); // The focus may be on a button of the result, which goes.
    this.#button.ariaBusy = "true";
    this.#show(sender, { tone: "plain", title: `Working: ${name}` });
    try {
      await sender.send(submission);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const why = html("p", {}, sentence(error.message));
      const retry = html("button", { onclick: () => this.#send(sender, name, null) }, "Try again");
      const offer = [
        html("p", {}, "The signature is held, and sending it again does not count twice."),
        html("div", {}, retry),
      ];
      if (error.isWorthRetrying)
        this.#show(sender, { tone: "doubt", title: `No answer: ${name}`, content: [why, ...offer] });
      else this.#show(sender, { tone: "bad", title: `Refused: ${name}`, content: [why] });
    } finally {
      if (sender === this.#sender) this.#button.ariaBusy = "false";
    }
  }

  /**
   * @param {Sender} sender
   * @param {Result} result
   */
  #show(sender, { tone, title, content = [] }) {
    if (sender !== this.#sender) return;
    const heading = html("h2", {}, title);
    fill(this.#result, html("div", { class: `message stack ${tone}` }, heading, content));
    if (!content.length) return;
    // Scrolling would move the pad under whoever is signing on it.
    if (this.#pad.isEmpty) this.#result.scrollIntoView({ block: "nearest" });
    else this.#ask("The ink that is on the pad now has not been sent.");
  }
}
