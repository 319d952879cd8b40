// The audit trail, and its export.

import { address } from "../address.js";
import { html } from "../dom.js";
import { score, TIME_ZONE, time } from "../format.js";
import { filterForm, PERIOD } from "../widgets/forms.js";
import { actionButton, notify } from "../widgets/notice.js";
import { fetchPage, table } from "../widgets/tables.js";
import { ACTIONS, OUTCOMES, outcomeWords, REASONS, SETTINGS } from "../words.js";

const FILTERS = [
  { name: "signer", label: "Signer" },
  { name: "station", label: "Key's name or id" },
  { name: "action", label: "Action", choices: ACTIONS },
  { name: "outcome", label: "Outcome", choices: OUTCOMES },
  ...PERIOD,
];
/** @type {string[]} Their subject is a verdict's id. */
const ABOUT_VERDICTS = ["label", "review", "view signature"];
/** Long enough for a browser to have begun saving. */
const DOWNLOAD_KEPT_MS = 60_000;

/** @param {Context} context */
export async function auditScreen(context) {
  const { form, chosen, isFiltered } = filterForm(FILTERS, context);
  const filters = { ...chosen, time_zone: TIME_ZONE };
  /** @type {{ rows: Schema<"Event">[], pager: import("../dom.js").Child }} */
  const { rows, pager } = await fetchPage(context, "audit", "before", filters);

  async function save() {
    notify("Preparing the export…", "plain");
    const href = URL.createObjectURL(await context.session.download("audit.csv", filters));
    html("a", { href, download: "audit.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_KEPT_MS);
    notify(`Downloaded audit.csv, with ${isFiltered ? "every row that matches" : "the whole trail"}.`);
  }

  const list = table(
    rows,
    [
      { heading: "Time", cell: (event) => time(event.time) },
      { heading: "Key", cell: (event) => event.station ?? event.actor },
      { heading: "Action", cell: (event) => ACTIONS[/** @type {AuditAction} */ (event.action)] ?? event.action },
      { heading: "Signer", cell: (event) => event.signer },
      { heading: "Outcome", cell: outcomeWords },
      { heading: "Score", isNumber: true, cell: (event) => score(event.score) },
      { heading: "Concerns", cell: subjectOf },
    ],
    isFiltered ? "No row matches." : "Nothing has happened yet.",
  );
  const exporter = actionButton(isFiltered ? "Export the matching rows as CSV" : "Export all as CSV", save);
  const zone = html("span", { class: "hint" }, `The newest first. Times are in ${TIME_ZONE}.`);
  return { title: "Audit trail", content: [form, html("div", { class: "row" }, exporter, zone), list, pager] };
}

/** @param {Schema<"Event">} event */
function subjectOf({ action, outcome, subject, transaction, model_version }) {
  const isVerdict = action === "verify" ? Object.hasOwn(REASONS, outcome ?? "") : ABOUT_VERDICTS.includes(action);
  if (isVerdict) return html("a", { href: address("verdict", { id: subject }) }, transaction ?? "The verdict");
  if (action === "change setting") return SETTINGS[/** @type {keyof SETTINGS} */ (subject)] ?? subject;
  return [subject, model_version].filter(Boolean).join(" ");
}
