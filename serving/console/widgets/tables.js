// Tables, lists of facts, and paging through the service's long lists.

import { buttonLink } from "../address.js";
import { html } from "../dom.js";

/** @typedef {import("../dom.js").Child} Child */
/**
 * @template Row
 * @typedef {{ heading: string, cell: (row: Row) => Child | Child[], isNumber?: boolean } | false} Column
 */

const PAGE_ROWS = 50;

/**
 * On a phone, each row becomes a small card.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns False stands for one that this role does not see.
 * @param {string} whenEmpty
 */
export function table(rows, columns, whenEmpty) {
  if (!rows.length) return html("p", { class: "card hint" }, whenEmpty);
  const shown = columns.filter((column) => column !== false);
  const headings = shown.map(({ heading, isNumber }) =>
    html("th", { scope: "col", class: isNumber && "number" }, heading),
  );
  /** @param {Row} row */
  const cells = (row) =>
    shown.map(({ heading, cell, isNumber }) =>
      html("td", { class: isNumber && "number", "data-heading": heading }, unbroken(cell(row))),
    );
  const body = html(
    "tbody",
    {},
    rows.map((row) => html("tr", {}, cells(row))),
  );
  // It scrolls sideways rather than break a word, and so must be in the keyboard's reach.
  return html(
    "div",
    { class: "table", tabindex: 0 },
    html("table", {}, html("thead", {}, html("tr", {}, headings)), body),
  );
}

/**
 * A cell's content, which wraps only at spaces. A browser would also break 2027-0815 at its hyphen.
 * @param {Child | Child[]} content
 */
function unbroken(content) {
  if (!content) return null;
  const holder = html("span", {}, content);
  const texts = [holder, ...holder.querySelectorAll(":not(button, .badge)")]
    .flatMap((element) => [...element.childNodes])
    .filter((node) => node instanceof Text);
  for (const text of texts) {
    text.replaceWith(
      ...text.data.split(/( +)/).map((part) => (part.trim() ? html("span", { class: "word" }, part) : part)),
    );
  }
  return holder;
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const entries = pairs.flatMap(([name, value]) => (value ? [html("dt", {}, name), html("dd", {}, value)] : []));
  return html("dl", { class: "card" }, entries);
}

/** @param {{ title: string, tone: import("../words.js").Tone }} state */
export function badge({ title, tone }) {
  return html("span", { class: `badge ${tone}` }, title);
}

/**
 * One page of a list, and the links to those around it. The service pages forwards only, from a row's id, so the
 * address keeps the ids of all the pages before.
 * @param {Context} context
 * @param {string} path
 * @param {"after" | "before"} cursor The route's name for that id.
 * @param {import("../session.js").Query} filters
 * @returns {Promise<{ rows: any[], pager: Child }>}
 */
export async function fetchPage({ session, query }, path, cursor, filters = {}) {
  const earlier = query.getAll(cursor);
  const screen = location.hash.split("?")[0];
  // One row more tells whether there is a next page.
  const found = await session.call(path, { query: { ...filters, [cursor]: earlier.at(-1), limit: PAGE_ROWS + 1 } });
  const rows = found.slice(0, PAGE_ROWS);
  const hasMore = found.length > PAGE_ROWS;
  /**
   * @param {string} text
   * @param {string[]} ids
   */
  const link = (text, ids) => {
    const target = new URLSearchParams([...query].filter(([name]) => name !== cursor));
    for (const id of ids) target.append(cursor, id);
    return buttonLink(text, target.size ? `${screen}?${target}` : screen);
  };
  const first = earlier.length * PAGE_ROWS + 1;
  const span = `Rows ${first.toLocaleString()} to ${(first + rows.length - 1).toLocaleString()}`;
  const pager = html(
    "nav",
    { class: "row", "aria-label": "Pages" },
    earlier.length > 1 && link("First page", []),
    earlier.length > 0 && link("Previous page", earlier.slice(0, -1)),
    hasMore && link("Next page", [...earlier, rows.at(-1).id]),
    rows.length > 0 && html("span", { class: "hint" }, hasMore ? `${span}. More follow.` : `${span}. No more follow.`),
  );
  return { rows, pager };
}
