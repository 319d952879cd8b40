// How the tenant's verdicts came out, by day and by station.

import { address } from "../address.js";
import { html } from "../dom.js";
import { day, percent, TIME_ZONE } from "../format.js";
import { filterForm, PERIOD } from "../widgets/forms.js";
import { KINDS, rateChart } from "../widgets/rate-chart.js";
import { table } from "../widgets/tables.js";

/** @typedef {Schema<"Rates">} Rates */

/** @type {import("../widgets/tables.js").Column<Rates>[]} */
const COUNTS = [
  { heading: "Verdicts", isNumber: true, cell: (row) => row.verdicts.toLocaleString() },
  ...KINDS.map(({ kind, heading }) => ({
    heading,
    isNumber: true,
    cell: (/** @type {Rates} */ row) => `${row[kind].toLocaleString()} (${percent(row.rates[kind])})`,
  })),
  { heading: "Approved in review", isNumber: true, cell: (row) => row.approved.toLocaleString() },
];

/** @param {Context} context */
export async function overviewScreen(context) {
  const { form, chosen, isFiltered } = filterForm(PERIOD, context, "Show");
  /** @type {Rates[][]} */
  const [days, stations] = await Promise.all(
    ["day", "station"].map((by) => context.session.call("rates", { query: { ...chosen, by, time_zone: TIME_ZONE } })),
  );
  const period = html("p", { class: "hint" }, `With no first day, it covers 30 days. Days are those of ${TIME_ZONE}.`);
  if (!days.length) {
    const none = `There were no verdicts in ${isFiltered ? "this period" : "the last 30 days"}.`;
    return { title: "Overview", content: [form, period, html("p", { class: "card hint" }, none)] };
  }
  /**
   * @param {string} text
   * @param {import("../session.js").Query} filters
   */
  const toVerdicts = (text, filters) => html("a", { href: address("verdicts", filters) }, text);
  /** @param {Rates} row */
  const stationOf = ({ station, actor }) =>
    toVerdicts(station ? `${station} (${actor})` : `${actor}`, { ...chosen, station: actor });
  /** @param {Rates} row */
  const dayOf = (row) => toVerdicts(day(row.day ?? ""), { since: row.day, until: row.day });
  const content = [
    form,
    period,
    html("div", { class: "tiles" }, tiles(days)),
    rateChart(days),
    html("h2", {}, "By station"),
    table(stations, [{ heading: "Station", cell: stationOf }, ...COUNTS], ""),
    html("h2", {}, "By day"),
    table(days, [{ heading: "Day", cell: dayOf }, ...COUNTS], ""),
  ];
  return { title: "Overview", content };
}

/** @param {Rates[]} days */
function tiles(days) {
  /** @param {"verdicts" | (typeof KINDS)[number]["kind"]} kind */
  const total = (kind) => days.reduce((sum, row) => sum + row[kind], 0);
  const figures = [
    ["Verdicts", total("verdicts").toLocaleString()],
    ...KINDS.map(({ kind, heading }) => [heading, percent(total(kind) / total("verdicts"))]),
  ];
  return figures.map(([name, figure]) => html("p", { class: "card" }, html("strong", {}, figure), name));
}
