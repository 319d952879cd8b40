// Plain words for the service's codes.

import { capitalised } from "./format.js";

/** @typedef {"good" | "bad" | "doubt" | "plain"} Tone */

/** @type {Record<Schema<"Verdict">["reason"], { title: string, tone: Tone, next: string }>} */
export const REASONS = {
  match: { title: "Accepted", tone: "good", next: "Go ahead with the transaction." },
  no_match: {
    title: "Rejected",
    tone: "bad",
    next: "Do not go ahead. They may sign again, or prove who they are in another way.",
  },
  replay: { title: "Rejected as a copy", tone: "bad", next: "Do not go ahead. Have them sign afresh while you watch." },
  sensors_disagree: {
    title: "Rejected: pen and radar differ",
    tone: "bad",
    next: "Do not go ahead. Check that both recordings are of this one signature.",
  },
  sign_again: { title: "Sign again", tone: "doubt", next: "Ask for another signature. This one counts as no failure." },
  review: { title: "Sent for review", tone: "doubt", next: "Do not go ahead until a reviewer has approved it." },
};

/** @type {Record<NonNullable<Schema<"VerdictRecord">["review"]>, { title: string, tone: Tone }>} */
export const REVIEWS = {
  open: { title: "Waiting for review", tone: "doubt" },
  approved: { title: "Approved in review", tone: "good" },
  declined: { title: "Declined in review", tone: "bad" },
};

/** @type {Record<NonNullable<Schema<"VerdictRecord">["label"]>, string>} */
export const LABELS = { genuine: "Genuine", skilled: "Skilled forgery", imitative: "Imitative forgery" };

/** @type {Record<Schema<"Caller">["role"], string>} */
export const ROLES = {
  station: "Station: verifies",
  enroller: "Enroller: enrols and verifies",
  reviewer: "Reviewer: decides reviews",
  auditor: "Auditor: reads the records",
  admin: "Admin: does everything",
};

/** @type {Record<keyof Schema<"TenantChanges">, string>} */
export const SETTINGS = {
  threshold_shift: "Threshold shift",
  review_band: "Review band",
  keep_days: "Days to keep questioned signatures",
  follow_drift: "Follow drift",
  origins: "Origins",
};

/** @type {Record<AuditAction, string>} */
export const ACTIONS = {
  verify: "Verification",
  enrol: "Enrolment",
  label: "Labelled a signature",
  review: "Decided a review",
  "leave out": "Left out of a bulk enrolment",
  "look up": "Looked a signer up",
  request: "Other request",
  "follow drift": "Template took a signature in",
  "remove reference": "Removed a reference",
  "delete signer": "Deleted a signer",
  "lift delay": "Lifted a delay",
  "view signature": "Viewed a signature",
  "view references": "Viewed references",
  export: "Exported",
  "forget export": "Forgot an export",
  "create key": "Made a key",
  "revoke key": "Revoked a key",
  "issue token": "Issued a token",
  "change setting": "Changed a setting",
  "publish model": "Published a model",
  "withdraw model": "Withdrew a model",
  "download model": "Downloaded a model",
  "rotate key": "Rotated the store's keys",
  restore: "Restored a backup",
};

/** @type {Record<string, string>} The audit trail's commonest outcomes. */
export const OUTCOMES = {
  ...titles(REASONS),
  approved: REVIEWS.approved.title,
  declined: REVIEWS.declined.title,
  ...LABELS,
  unknown_signer: "Refused: unknown signer",
  delayed: "Refused: signer delayed",
  no_references: "Refused: no references",
  duplicate: "Refused: duplicate signature",
  different_signature: "Refused: different signature",
  too_simple: "Refused: signature too simple",
  forbidden: "Refused: not allowed",
  revoked_key: "Refused: key revoked",
  expired_key: "Refused: key expired",
  expired_token: "Refused: token expired",
  token_used: "Refused: token used",
  rate_limited: "Refused: too many requests",
  bad_request: "Refused: malformed request",
};

/** @type {AuditAction[]} Any other outcome of these is the cause of a refusal. */
const REFUSABLE = ["verify", "enrol", "look up", "request"];

/** @param {Schema<"Event">} event */
export function outcomeWords({ action, outcome }) {
  if (!outcome) return null;
  if (action === "change setting") return outcome === "True" ? "Yes" : outcome === "False" ? "No" : outcome;
  const words = outcome.replaceAll("_", " ");
  return OUTCOMES[outcome] ?? (REFUSABLE.some((one) => one === action) ? `Refused: ${words}` : capitalised(words));
}

/** @param {Record<string, { title: string }>} kinds */
export function titles(kinds) {
  return Object.fromEntries(Object.entries(kinds).map(([code, { title }]) => [code, title]));
}
