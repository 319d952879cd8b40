// The result of an action. It stands at the window's edge, so it is seen however far the page is scrolled.

import { fill, html } from "../dom.js";
import { sentence } from "../format.js";
import { Failure } from "../request.js";

export const noticeArea = html("div", { class: "notices", role: "status" });

/**
 * @param {string} text
 * @param {import("../words.js").Tone} [tone]
 * @param {import("../dom.js").Child} [offer] A way to go on.
 */
export function notify(text, tone = "good", offer = null) {
  const close = html("button", { onclick: dismissNotice }, "Close");
  fill(noticeArea, html("div", { class: `message ${tone}` }, html("span", {}, text), offer, close));
}

export function dismissNotice() {
  fill(noticeArea);
}

/**
 * A listener that runs the work once at a time, and shows why it failed, with a retry where one may help.
 * @param {() => Promise<unknown>} work
 */
export function action(work) {
  let isBusy = false;
  /** @param {Event} event */
  async function run(event) {
    event.preventDefault();
    if (isBusy) return;
    const control = event instanceof SubmitEvent ? event.submitter : event.currentTarget;
    /** @param {boolean} busy */
    const mark = (busy) => {
      isBusy = busy;
      if (control instanceof Element) control.ariaBusy = String(busy); // A disabled button would lose the focus.
    };
    mark(true);
    dismissNotice();
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      notify(sentence(error.message), "bad", error.isWorthRetrying && html("button", { onclick: run }, "Try again"));
    } finally {
      mark(false);
    }
  }
  return run;
}

/**
 * @param {string} label
 * @param {() => Promise<unknown>} work
 * @param {import("../dom.js").Attributes} [attributes]
 */
export function actionButton(label, work, attributes = {}) {
  return html("button", { type: "button", ...attributes, onclick: action(work) }, label);
}
