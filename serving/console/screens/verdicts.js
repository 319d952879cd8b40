// Finds verdicts. A station or an enroller sees those of its own desk.

import { TIME_ZONE } from "../format.js";
import { filterForm, PERIOD } from "../widgets/forms.js";
import { fetchPage } from "../widgets/tables.js";
import { verdictTable } from "../widgets/verdict-table.js";
import { REASONS, REVIEWS, titles } from "../words.js";

/** @param {Context} context */
export async function verdictsScreen(context) {
  const seesAll = context.session.is("reviewer", "auditor");
  const filters = [
    { name: "signer", label: "Signer" },
    { name: "transaction", label: "Transaction" },
    ...(seesAll ? [{ name: "station", label: "Station" }] : []),
    { name: "reason", label: "Outcome", choices: titles(REASONS) },
    { name: "review", label: "Review", choices: titles(REVIEWS) },
    ...PERIOD,
  ];
  const { form, chosen, isFiltered } = filterForm(filters, context);
  const { rows, pager } = await fetchPage(context, "verdicts", "before", { ...chosen, time_zone: TIME_ZONE });
  const list = verdictTable(context.session, rows, isFiltered ? "No verdict matches." : "There are no verdicts yet.");
  return { title: seesAll ? "Verdicts" : "Verdicts at this desk", content: [form, list, pager] };
}
