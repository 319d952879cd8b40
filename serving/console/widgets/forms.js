// Labelled fields, and the filters of a list, which live in the screen's address.

import { address, currentAddress } from "../address.js";
import { html } from "../dom.js";

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return html("label", { class: "field" }, html("span", {}, label), control, hint && html("small", {}, hint));
}

/**
 * @param {Record<string, string>} choices The words for each value.
 * @param {string} [chosen]
 */
export function select(choices, chosen) {
  const options = Object.entries(choices).map(([value, words]) =>
    html("option", { value, selected: value === chosen }, words),
  );
  return html("select", {}, options);
}

/** @typedef {{ name: string, label: string, type?: "date", choices?: Record<string, string> }} Filter */

/** @type {Filter[]} */
export const PERIOD = [
  { name: "since", label: "Since", type: "date" },
  { name: "until", label: "Until", type: "date" },
];

/**
 * The form, and the filters that the address sets now.
 * @param {Filter[]} filters
 * @param {Context} context
 */
export function filterForm(filters, { query, refresh, kept }, submitLabel = "Filter") {
  const chosen = Object.fromEntries(filters.map(({ name }) => [name, query.get(name) ?? ""]));
  const isFiltered = Object.values(chosen).some(Boolean);
  const controls = filters.map((filter) => control(filter, chosen[filter.name]));
  const { screen } = currentAddress();
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const next = address(screen, Object.fromEntries(filters.map(({ name }, at) => [name, controls[at].value.trim()])));
    if (next === location.hash) refresh();
    else location.hash = next;
  };
  const form = html(
    "form",
    { class: "filters", role: "search", onsubmit },
    filters.map(({ label }, at) => field(label, controls[at])),
    html(
      "div",
      { class: "row" },
      html("button", {}, submitLabel),
      isFiltered && html("a", { class: "button", href: address(screen) }, "Reset"),
    ),
  );
  kept.push(form);
  return { form, chosen, isFiltered };
}

/**
 * @param {Filter} filter
 * @param {string} value
 */
function control({ type, choices }, value) {
  if (!choices) return html("input", { type: type ?? "search", value, autocomplete: "off", autocapitalize: "off" });
  // An address may name a value that is not on offer. It still filters, so it must show.
  const unlisted = value && !Object.hasOwn(choices, value) ? { [value]: value } : {};
  return select({ "": "Any", ...choices, ...unlisted }, value);
}
