// <mmsign-verify signer token>: a pad with its buttons, which has one signature judged with a one-use token.

import { html, styledShadow } from "../dom.js";
import { Failure, requestJson } from "../request.js";
import { Sender } from "./sender.js";
import { SignaturePad } from "./signature-pad.js";

const STYLE = `
  :host { display: block }
  :host([hidden]), [hidden] { display: none }
  div { display: flex; gap: 8px; margin-top: 8px }
  button { font: inherit; min-height: 44px; padding: 0 1.2em; cursor: pointer; touch-action: manipulation }
  p { min-height: 1.5em; margin: 8px 0 0 }
`;
const SERVICE = new URL("..", import.meta.url);
/** To the signer. A stranger at the page learns nothing of why a signature failed. */
const OUTCOMES = new Map([
  ["match", "Your signature was accepted."],
  ["review", "Your signature will be checked by a person."],
]);
const NOT_ACCEPTED = "Your signature was not accepted.";
const TOKEN_OVER = "This request has expired, or was used already.";

/** Fires `verdict`, whose `detail` is the verdict, and `failure`, whose `detail` has a `code` and a `message`. */
export class TokenVerifier extends HTMLElement {
  static observedAttributes = ["signer", "token"];
  #pad = new SignaturePad();
  #sender = new Sender();
  #status = html("p", { part: "status", role: "status" });
  #buttons = html(
    "div",
    { part: "buttons" },
    html(
      "button",
      { part: "button verify", onclick: () => this.#verify() },
      html("slot", { name: "verify" }, "Verify"),
    ),
    html(
      "button",
      { part: "button clear", onclick: () => this.#pad.clear() },
      html("slot", { name: "clear" }, "Clear"),
    ),
  );

  constructor() {
    super();
    this.#pad.part.add("pad");
    styledShadow(this, STYLE).append(this.#pad, this.#buttons, this.#status);
  }

  /**
   * Another signer or token starts afresh.
   * @param {string} _name
   * @param {string | null} before
   * @param {string | null} after
   */
  attributeChangedCallback(_name, before, after) {
    if (before === after) return;
    this.#sender = new Sender();
    this.#pad.clear();
    this.#show("");
  }

  async #verify() {
    const sender = this.#sender;
    if (sender.isBusy || this.#pad.isWriting) return;
    // The held one may have been accepted and have spent the token, so no other may take its place.
    const signature = sender.canRetry ? null : this.#pad.take();
    if (!signature && !sender.canRetry) {
      this.#status.textContent ||= "Please sign first.";
      return;
    }
    this.#show("Checking…");
    try {
      await sender.send(signature && this.#submission(signature));
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (sender !== this.#sender) return;
      if (error.isWorthRetrying) this.#show("No answer came. Press the button again to send the same signature.");
      else if (error.status === 401) this.#show(TOKEN_OVER, { isOver: true });
      else this.#show(`Your signature could not be checked: ${error.message}.`);
      this.#announce("failure", { code: error.code, message: error.message });
    }
  }

  /**
   * @param {File} signature
   * @returns {import("./sender.js").Submission}
   */
  #submission(signature) {
    const url = new URL(`v1/signers/${encodeURIComponent(this.getAttribute("signer") ?? "")}/verify`, SERVICE);
    const [token, sender, body] = [this.getAttribute("token") ?? "", this.#sender, new FormData()];
    body.append("file", signature);
    return async (headers) => {
      /** @type {Schema<"Verdict">} */
      const verdict = await requestJson(url, token, { method: "POST", headers, body });
      if (sender !== this.#sender) return; // The page has moved on to another signer or token.
      if (verdict.reason === "sign_again") this.#show(`Please sign again: ${verdict.message}.`);
      else this.#show(OUTCOMES.get(verdict.reason) ?? NOT_ACCEPTED, { isOver: true });
      this.#announce("verdict", verdict);
    };
  }

  /**
   * @param {string} text
   * @param {{ isOver?: boolean }} [state] Once the token is spent, there is nothing to sign for.
   */
  #show(text, { isOver = false } = {}) {
    this.#status.textContent = text;
    this.#buttons.hidden = isOver;
    this.#pad.hidden = isOver || this.#sender.canRetry;
  }

  /**
   * @param {string} type
   * @param {object} detail
   */
  #announce(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail, bubbles: true, composed: true }));
  }
}

customElements.define("mmsign-verify", TokenVerifier);
