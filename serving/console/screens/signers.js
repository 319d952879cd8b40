// Finds signers.

import { signerLink } from "../address.js";
import { time } from "../format.js";
import { filterForm } from "../widgets/forms.js";
import { badge, fetchPage, table } from "../widgets/tables.js";

const FILTERS = [
  { name: "search", label: "Name, or a part of it" },
  { name: "only", label: "State", choices: { delayed: "Delayed now", failing: "Often failing" } },
];

/** @param {Context} context */
export async function signersScreen(context) {
  const { form, chosen, isFiltered } = filterForm(FILTERS, context, "Search");
  /** @type {{ rows: Schema<"SignerRow">[], pager: import("../dom.js").Child }} */
  const { rows, pager } = await fetchPage(context, "signers", "after", chosen);
  const list = table(
    rows,
    [
      { heading: "Signer", cell: (one) => signerLink(one.id) },
      { heading: "References", isNumber: true, cell: (one) => String(one.references) },
      { heading: "Failures in a row", isNumber: true, cell: (one) => String(one.failures) },
      {
        heading: "Delayed until",
        cell: (one) => one.delayed_until && badge({ title: time(one.delayed_until), tone: "bad" }),
      },
      { heading: "Enrolled", cell: (one) => time(one.created) },
    ],
    isFiltered ? "No signer matches." : "Nobody is enrolled yet.",
  );
  return { title: "Signers", content: [form, list, pager] };
}
