// A signature as a picture: a pen's ink, or a radar's velocity over time.

import { svg } from "../dom.js";
import { gridLines, scale, ticks } from "./axes.js";

/**
 * @typedef {object} Motion
 * @property {number[][]} points As in the API's drawings.
 * @property {number[]} times_s
 * @property {number[]} [departure] For each point, from 0 to 1.
 */

const [WIDTH, HEIGHT, MARGIN] = [320, 190, 12];
const RADAR_AREA = { across: { from: 50, to: WIDTH - MARGIN }, up: { from: HEIGHT - 36, to: MARGIN } };
const CM_PER_M = 100;
const SHADES = 8;

/**
 * The picture, and a function that shows it as it stood at a given second.
 * @param {string} sensor
 * @param {Motion} motion
 * @param {string} label
 * @param {Motion[]} [together] Radar pictures that are compared share their axes.
 */
export function drawing(sensor, motion, label, together = [motion]) {
  const { place, axes } = sensor === "pen" ? penFrame(motion) : radarFrame(together);
  const placed = motion.points.map(place);
  const ink = svg("g", { class: "ink" });
  const tip = svg("circle", { r: 4, class: "tip" });
  /** @param {number} seconds */
  function showUntil(seconds) {
    const count = motion.times_s.findLastIndex((at) => at <= seconds) + 1;
    ink.replaceChildren(...strokes(motion, placed, count));
    const [x, y] = placed[Math.max(count - 1, 0)];
    tip.setAttribute("transform", `translate(${x} ${y})`);
    tip.setAttribute("visibility", count < placed.length ? "visible" : "hidden");
  }
  showUntil(Infinity);
  const picture = svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    axes,
    ink,
    tip,
  );
  return { picture, showUntil };
}

/**
 * One path for each shade, from blue where it moves like the references to red where it departs from them.
 * @param {Motion} motion
 * @param {number[][]} placed
 * @param {number} count
 */
function strokes({ points, departure }, placed, count) {
  /** @type {Map<number, string>} */
  const paths = new Map();
  for (let at = 1; at < count; at++) {
    if (points[at - 1][2] < 0.5 || points[at][2] < 0.5) continue;
    const shade = Math.round((departure?.[at] ?? 0) * SHADES);
    paths.set(shade, `${paths.get(shade) ?? ""}M${placed[at - 1]}L${placed[at]}`);
  }
  return [...paths].map(([shade, d]) =>
    svg("path", { d, stroke: departure ? `hsl(${215 + (145 * shade) / SHADES} 80% 45%)` : "currentColor" }),
  );
}

/** @param {Motion} motion */
function penFrame({ points }) {
  const [across, up] = [rangeOf(points, 0), rangeOf(points, 1)];
  const factor = Math.min((WIDTH - 2 * MARGIN) / (across.to - across.from), (HEIGHT - 2 * MARGIN) / (up.to - up.from));
  /** @param {number[]} point */
  const place = ([x, y]) => [
    WIDTH / 2 + factor * (x - (across.from + across.to) / 2),
    HEIGHT / 2 - factor * (y - (up.from + up.to) / 2),
  ];
  return { place, axes: [] };
}

/** @param {Motion[]} motions */
function radarFrame(motions) {
  const points = motions.flatMap((motion) => motion.points);
  const { from, to } = rangeOf(points, 1);
  const [seconds, speeds] = [rangeOf(points, 0), { from: from * CM_PER_M, to: to * CM_PER_M }];
  const { across, up } = RADAR_AREA;
  const [x, y] = [scale(seconds, across), scale(speeds, up)];
  const centred = { "text-anchor": "middle" };
  const axes = [
    ...gridLines(ticks(speeds), y, across),
    ...ticks(seconds).map((value) => svg("text", { ...centred, x: x(value), y: up.from + 15 }, value.toLocaleString())),
    svg("text", { ...centred, x: (across.from + across.to) / 2, y: HEIGHT - 5 }, "time (s)"),
    svg(
      "text",
      { ...centred, transform: `translate(14 ${(up.from + up.to) / 2}) rotate(-90)` },
      "velocity away (cm/s)",
    ),
  ];
  /** @param {number[]} point */
  const place = ([time, velocity]) => [x(time), y(velocity * CM_PER_M)];
  return { place, axes };
}

/**
 * @param {number[][]} points
 * @param {number} axis
 */
function rangeOf(points, axis) {
  const values = points.map((point) => point[axis]);
  return { from: Math.min(...values), to: Math.max(...values) };
}
