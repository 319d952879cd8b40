// Each day's verdicts as a bar, stacked by outcome.

import { html, svg } from "../dom.js";
import { day } from "../format.js";
import { gridLines, scale, ticks } from "./axes.js";

const HEIGHT = 200;
const UP = { from: HEIGHT - 24, to: 10 };
const [LEFT, RIGHT] = [52, 8];
const DAY_MS = 86_400_000;

/** @type {{ kind: "accepted" | "rejected" | "review" | "sign_again", heading: string }[]} */
export const KINDS = [
  { kind: "accepted", heading: "Accepted" },
  { kind: "rejected", heading: "Rejected" },
  { kind: "review", heading: "Sent for review" },
  { kind: "sign_again", heading: "Sign again" },
];

/** @param {Schema<"Rates">[]} days At least one, the latest first. */
export function rateChart(days) {
  const plot = svg("svg", {
    class: "plot chart",
    height: HEIGHT,
    role: "img",
    "aria-label": "Verdicts by day, as in the table below",
  });
  const legend = KINDS.map(({ kind, heading }) => html("span", { class: `legend ${kind}` }, heading));
  const figure = html("figure", { class: "card" }, plot, html("figcaption", { class: "row" }, legend));
  // Drawn at its true width, so that the numbers keep their size.
  new ResizeObserver(() => plot.replaceChildren(...marks(days, plot.clientWidth))).observe(figure);
  return figure;
}

/**
 * @param {Schema<"Rates">[]} days
 * @param {number} width
 */
function marks(days, width) {
  const dates = days.map((one) => one.day ?? "");
  const numbers = dates.map((date) => Date.parse(date) / DAY_MS);
  const across = { from: LEFT, to: Math.max(width - RIGHT, LEFT) };
  const x = scale({ from: Math.min(...numbers) - 0.5, to: Math.max(...numbers) + 0.5 }, across);
  const counts = { from: 0, to: Math.max(...days.map((one) => one.verdicts)) };
  const y = scale(counts, UP);
  const barWidth = Math.min(0.8 * (x(1) - x(0)), 60);
  const bars = days.flatMap((one, at) => {
    let below = 0;
    return KINDS.map(({ kind, heading }) => {
      below += one[kind];
      const box = { x: x(numbers[at]) - barWidth / 2, width: barWidth, y: y(below), height: y(0) - y(one[kind]) };
      return svg("rect", { class: kind, ...box }, svg("title", {}, `${day(dates[at])}. ${heading}: ${one[kind]}`));
    });
  });
  /**
   * @param {string} date
   * @param {number} place
   * @param {string} anchor
   */
  const label = (date, place, anchor) => svg("text", { x: place, y: HEIGHT - 6, "text-anchor": anchor }, day(date));
  const ends =
    days.length > 1
      ? [label(dates[dates.length - 1], across.from, "start"), label(dates[0], across.to, "end")]
      : [label(dates[0], x(numbers[0]), "middle")];
  return [...gridLines(ticks(counts, 1), y, across), ...bars, ...ends];
}
