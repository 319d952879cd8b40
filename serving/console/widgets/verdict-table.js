// Verdicts as the rows of a table.

import { address, signerLink } from "../address.js";
import { html } from "../dom.js";
import { score, time } from "../format.js";
import { REASONS, REVIEWS } from "../words.js";
import { badge, table } from "./tables.js";

/**
 * @param {import("../session.js").Session} session
 * @param {Schema<"VerdictRecord">[]} verdicts
 * @param {string} whenEmpty
 */
export function verdictTable(session, verdicts, whenEmpty) {
  const seesScores = session.is("reviewer", "auditor");
  return table(
    verdicts,
    [
      { heading: "Time", cell: (one) => html("a", { href: address("verdict", { id: one.id }) }, time(one.time)) },
      { heading: "Signer", cell: (one) => signerOf(session, one) },
      { heading: "Outcome", cell: outcomeBadge },
      { heading: "Station", cell: (one) => one.station ?? one.actor },
      { heading: "Transaction", cell: (one) => one.transaction },
      seesScores && { heading: "Score", isNumber: true, cell: (one) => score(one.score) },
      seesScores && { heading: "Threshold", isNumber: true, cell: (one) => score(one.threshold) },
    ],
    whenEmpty,
  );
}

/** @param {Schema<"VerdictRecord">} verdict */
export const outcomeBadge = ({ review, reason }) => badge(review ? REVIEWS[review] : REASONS[reason]);

/**
 * @param {import("../session.js").Session} session
 * @param {Schema<"VerdictRecord">} verdict
 */
export function signerOf(session, { signer }) {
  return signer && session.is("enroller", "reviewer", "auditor") ? signerLink(signer) : signer;
}
