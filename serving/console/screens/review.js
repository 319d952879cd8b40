// The queue of signatures that wait for a person.

import { address, buttonLink } from "../address.js";
import { html } from "../dom.js";
import { score, time } from "../format.js";
import { fetchPage, table } from "../widgets/tables.js";

/** @param {Context} context */
export async function reviewScreen(context) {
  /** @type {{ rows: Schema<"VerdictRecord">[], pager: import("../dom.js").Child }} */
  const { rows, pager } = await fetchPage(context, "reviews", "after");
  const queue = table(
    rows,
    [
      { heading: "Signer", cell: (one) => html("a", { href: address("verdict", { id: one.id }) }, one.signer) },
      { heading: "Waiting since", cell: (one) => time(one.time) },
      { heading: "Station", cell: (one) => one.station ?? one.actor },
      { heading: "Transaction", cell: (one) => one.transaction },
      { heading: "Missed by", isNumber: true, cell: (one) => score((one.threshold ?? 0) - (one.score ?? 0)) },
    ],
    "Nothing waits for review. Signatures come here when they miss the threshold by less than the review band.",
  );
  const start =
    rows.length > 0 && html("p", {}, buttonLink("Open the first case", address("verdict", { id: rows[0].id })));
  return { title: "Review", content: [start, queue, pager] };
}
