// The axes of a plot.

import { svg } from "../dom.js";

const MOST_TICKS = 6;

/** @typedef {{ from: number, to: number }} Range */

/**
 * Maps one range onto another.
 * @param {Range} values
 * @param {Range} pixels
 * @returns {(value: number) => number}
 */
export function scale(values, pixels) {
  const slope = (pixels.to - pixels.from) / (values.to - values.from || 1);
  return (value) => pixels.from + (value - values.from) * slope;
}

/**
 * Round values within the range.
 * @param {Range} range
 */
export function ticks({ from, to }, smallestStep = 1e-9) {
  const rough = Math.max((to - from) / MOST_TICKS, smallestStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) =>
    Number(((first + at) * step).toPrecision(6)),
  );
}

/**
 * A grid line across the plot for each value, with its number on the left.
 * @param {number[]} values
 * @param {(value: number) => number} y
 * @param {Range} across
 */
export function gridLines(values, y, across) {
  return values.flatMap((value) => [
    svg("line", { class: "grid", x1: across.from, x2: across.to, y1: y(value), y2: y(value) }),
    svg("text", { x: across.from - 6, y: y(value) + 4, "text-anchor": "end" }, (value + 0).toLocaleString()),
  ]);
}
