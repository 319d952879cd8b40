// Sends one signature at a time, and holds on to it until its answer is known.

import { Failure } from "../request.js";

/** @typedef {(headers: Record<string, string>) => Promise<void>} Submission Sends a signature, and shows its answer. */

export class Sender {
  /** @type {{ submit: Submission, key: string } | null} */
  #unanswered = null;
  isBusy = false;

  /** Whether a signature's answer was lost. */
  get canRetry() {
    return this.#unanswered !== null && !this.isBusy;
  }

  /**
   * With no submission, it sends the unanswered one again. That has the same `Idempotency-Key`, so it gets the first
   * answer, and is not taken for a copy of itself.
   * @param {Submission | null} submit
   */
  async send(submit) {
    if (submit) this.#unanswered = { submit, key: crypto.randomUUID() };
    if (!this.#unanswered) return;
    this.isBusy = true;
    try {
      await this.#unanswered.submit({ "Idempotency-Key": this.#unanswered.key });
      this.forget();
    } catch (error) {
      if (!(error instanceof Failure && error.isWorthRetrying)) this.forget();
      throw error;
    } finally {
      this.isBusy = false;
    }
  }

  forget() {
    this.#unanswered = null;
  }
}
