// <mmsign-pad>: records how a stylus, finger or mouse signs. It sends nothing itself.

import { fill, styledShadow, svg } from "../dom.js";
import { Ink } from "./ink.js";

// On a phone held sideways, the height leaves room around the pad to scroll by.
const STYLE = `
  :host {
    display: block; position: relative; box-sizing: border-box; width: 100%; aspect-ratio: 2; max-height: 55vh;
    border: 1px solid #7c8796; border-radius: 8px; background: white; color: #14213d; overflow: hidden;
  }
  :host([hidden]) { display: none }
  :host::before { content: ""; position: absolute; inset: auto 6% 25%; border-top: 1px dashed #b9c1cc }
  svg {
    position: absolute; inset: 0; width: 100%; height: 100%; cursor: crosshair;
    touch-action: none; user-select: none; -webkit-user-select: none; -webkit-touch-callout: none;
  }
  path {
    fill: none; stroke: currentColor; stroke-width: 2.5; stroke-linecap: round; stroke-linejoin: round;
    vector-effect: non-scaling-stroke; pointer-events: none;
  }
  .dot { stroke-width: 5 }
`;

/** Fires `input` when a signature is begun, and when it is cleared. */
export class SignaturePad extends HTMLElement {
  #ink = new Ink();
  #surface = svg("svg", { role: "img", "aria-label": "Signing pad" });
  #wasEmpty = true;

  constructor() {
    super();
    styledShadow(this, STYLE).append(this.#surface);
    this.#surface.addEventListener("pointerdown", (event) => this.#start(event));
    this.#surface.addEventListener("pointermove", (event) => this.#extend(event));
    this.#surface.addEventListener("pointerup", (event) => this.#end(event));
    this.#surface.addEventListener("pointercancel", (event) => {
      this.#ink.cancel(event.pointerId);
      this.#draw();
    });
    // Else a browser takes a quick stroke for a fling, and spends the next tap on stopping it.
    for (const type of ["touchstart", "touchmove", "contextmenu"]) {
      this.#surface.addEventListener(type, (event) => event.preventDefault(), { passive: false });
    }
  }

  get isEmpty() {
    return this.#ink.isEmpty;
  }

  /** Whether a stroke is being drawn right now. */
  get isWriting() {
    return this.#ink.isWriting;
  }

  /**
   * The signature as a pen file, or null if there is none or it is still being written.
   * The pad is then blank, so whatever is signed next is a new signature.
   */
  take() {
    if (this.isEmpty || this.isWriting) return null;
    const file = new File([JSON.stringify(this.#ink)], "the signature", { type: "application/json" });
    this.clear();
    return file;
  }

  clear() {
    this.#ink = new Ink();
    this.#draw();
  }

  /** @param {PointerEvent} event */
  #start(event) {
    if (event.button !== 0) return; // An eraser, or a mouse's other buttons.
    // Ink keeps the size at which it was begun, also if the device is turned.
    if (this.isEmpty) this.#surface.setAttribute("viewBox", `0 0 ${this.clientWidth} ${this.clientHeight}`);
    this.#ink.start(event.pointerId, event.pointerType, this.#point(event));
    if (event.isTrusted) this.#surface.setPointerCapture(event.pointerId); // A script's pointer cannot be captured.
    this.#draw();
  }

  /** @param {PointerEvent} event */
  #extend(event) {
    if (!event.buttons) return this.#end(event); // It hovers, so its lift may have gone unreported.
    const fine = event.getCoalescedEvents?.() ?? [];
    for (const one of fine.length ? fine : [event]) this.#ink.extend(event.pointerId, this.#point(one));
    this.#draw();
  }

  /** @param {PointerEvent} event */
  #end(event) {
    this.#ink.end(event.pointerId, event.timeStamp);
    this.#draw();
  }

  /** @param {PointerEvent} event */
  #point(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
      this.#surface.getScreenCTM()?.inverse(),
    );
    // Only a stylus measures pressure. A mouse or finger reports a constant.
    return { t_ms: event.timeStamp, x, y, pressure: event.pointerType === "pen" ? event.pressure : null };
  }

  #draw() {
    const paths = this.#ink.strokes.map(({ points, isDot }) => {
      const path = `M${points.map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0.01`;
      return svg("path", { d: path, class: isDot && "dot" });
    });
    fill(this.#surface, paths);
    if (this.#wasEmpty === this.isEmpty) return;
    this.#wasEmpty = this.isEmpty;
    this.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

customElements.define("mmsign-pad", SignaturePad);
