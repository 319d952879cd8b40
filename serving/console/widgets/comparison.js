// A questioned signature beside its references, with the motion of all of them played back in step.

import { html } from "../dom.js";
import { drawing } from "./drawing.js";
import { field, select } from "./forms.js";

const SPEEDS = { 1: "Real speed", 0.5: "Half speed", 0.25: "Quarter speed" };

/** @param {Schema<"Drawing">} drawn */
export function comparison(drawn) {
  const motions = [
    { points: drawn.questioned, times_s: drawn.questioned_times_s, departure: drawn.departure },
    ...drawn.references.map((points, at) => ({ points, times_s: drawn.reference_times_s[at] })),
  ];
  const lengths = motions.map((motion) => motion.times_s.at(-1) ?? 0);
  const captions = lengths.map((seconds, at) => `${at ? `Reference ${at}` : "Questioned"}, ${seconds.toFixed(1)} s`);
  const drawings = motions.map((motion, at) => drawing(drawn.sensor, motion, captions[at], motions));
  const figures = drawings.map(({ picture }, at) =>
    html("figure", { class: at ? "card" : "card questioned" }, picture, html("figcaption", {}, captions[at])),
  );
  const controls = playback(Math.max(...lengths), (seconds) => {
    for (const { showUntil } of drawings) showUntil(seconds);
  });
  const legend = html("p", { class: "hint" }, "Blue moves as some reference does. Red departs from them all.");
  return html(
    "div",
    { class: `stack comparison ${drawn.sensor}` },
    controls,
    html("div", { class: "gallery" }, figures),
    legend,
  );
}

/**
 * @param {number} lengthS
 * @param {(seconds: number) => void} show
 */
function playback(lengthS, show) {
  const endS = Math.ceil(lengthS * 100) / 100;
  const slider = html("input", { type: "range", min: 0, max: endS, step: 0.01, value: endS });
  const clock = html("span", { class: "hint number" });
  const speed = select(SPEEDS, "1");
  const button = html("button", { type: "button", onclick: () => (frame ? pause() : play()) }, "Play");
  let frame = 0;

  /** @param {number} seconds */
  function seek(seconds) {
    slider.valueAsNumber = seconds;
    clock.textContent = `${seconds.toFixed(1)} s`;
    show(seconds);
  }

  function play() {
    let seconds = slider.valueAsNumber < lengthS ? slider.valueAsNumber : 0;
    let before = performance.now();
    const advance = () => {
      const now = performance.now();
      seconds = Math.min(seconds + ((now - before) / 1000) * Number(speed.value), endS);
      before = now;
      seek(seconds);
      if (seconds < endS && button.isConnected) frame = requestAnimationFrame(advance);
      else pause();
    };
    button.textContent = "Pause";
    advance();
  }

  function pause() {
    cancelAnimationFrame(frame);
    frame = 0;
    button.textContent = "Play";
  }

  slider.addEventListener("input", () => {
    pause();
    seek(slider.valueAsNumber);
  });
  seek(endS);
  return html("div", { class: "playback" }, button, field("Time", slider), clock, field("Speed", speed));
}
