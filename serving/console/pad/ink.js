// Decides which touches make up a signature: not a stray tap, not a resting palm, and not what was left long ago.

/** @typedef {{ t_ms: number, x: number, y: number, pressure: number | null }} Point In pixels, with y downwards. */
/** @typedef {{ device: string, points: Point[], isDot: boolean }} Stroke `device` is a `pointerType`. */

/** A tap slips by up to so much. */
const DOT_PX = 16;
/** A signature may begin with a dot, but then the writing follows sooner. */
const STRAY_TAP_MS = 1000;
/** A touch that stays so long on one spot is a hand at rest. */
const RESTING_MS = 500;
/** Signers pause for several seconds. After this long, the next stroke starts a new signature. */
const ABANDONED_MS = 30_000;

export class Ink {
  /** @type {Stroke[]} */
  #finished = [];
  /** @type {Map<number, Stroke>} By pointer. Several are open only until one of them moves. */
  #open = new Map();

  get strokes() {
    return [...this.#finished, ...this.#open.values()];
  }

  /** Dots alone are no signature. */
  get isEmpty() {
    return this.strokes.every((stroke) => stroke.isDot);
  }

  get isWriting() {
    return [...this.#open.values()].some((stroke) => !stroke.isDot);
  }

  /**
   * @param {number} pointer
   * @param {string} device
   * @param {Point} point
   */
  start(pointer, device, point) {
    const idleMs = point.t_ms - (this.#finished.at(-1)?.points.at(-1)?.t_ms ?? point.t_ms);
    if (!this.isWriting && idleMs > (this.isEmpty ? STRAY_TAP_MS : ABANDONED_MS)) this.#finished = [];
    if (device === "pen") this.#keepOnly((stroke) => stroke.device === "pen");
    else if (this.isWriting || this.strokes.some((stroke) => stroke.device === "pen")) return;
    this.#open.set(pointer, { device, points: [point], isDot: true });
  }

  /**
   * @param {number} pointer
   * @param {Point} point
   */
  extend(pointer, point) {
    const stroke = this.#open.get(pointer);
    if (!stroke) return;
    stroke.points.push(point);
    const [first] = stroke.points;
    if (stroke.isDot && Math.hypot(point.x - first.x, point.y - first.y) > DOT_PX) {
      stroke.isDot = false;
      this.#open = new Map([[pointer, stroke]]);
    }
  }

  /**
   * @param {number} pointer
   * @param {number} timeMs
   */
  end(pointer, timeMs) {
    const stroke = this.#open.get(pointer);
    this.cancel(pointer);
    if (!stroke || (stroke.device === "touch" && stroke.isDot && timeMs - stroke.points[0].t_ms > RESTING_MS)) return;
    // Two fingers may dot at once, but a signature's times run forwards.
    if (stroke.points[0].t_ms >= (this.#finished.at(-1)?.points.at(-1)?.t_ms ?? -Infinity)) this.#finished.push(stroke);
  }

  /**
   * The system cancels a touch that it takes for a palm.
   * @param {number} pointer
   */
  cancel(pointer) {
    this.#open.delete(pointer);
  }

  /** As a pen file holds them: y grows upwards, and a point with the pen up ends each stroke. */
  toJSON() {
    return this.#finished.flatMap(({ points }) => {
      const rows = points.map((point) => ({ ...point, y: -point.y, pen_down: 1 }));
      const last = rows[rows.length - 1];
      return [...rows, { ...last, t_ms: last.t_ms + 1, pen_down: 0 }];
    });
  }

  /** @param {(stroke: Stroke) => boolean} isKept */
  #keepOnly(isKept) {
    this.#finished = this.#finished.filter(isKept);
    this.#open = new Map([...this.#open].filter(([, stroke]) => isKept(stroke)));
  }
}
