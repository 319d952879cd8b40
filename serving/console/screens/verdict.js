// One verdict. A reviewer sees its signature beside the references, and decides or labels it.

import { address, buttonLink } from "../address.js";
import { html } from "../dom.js";
import { capitalised, score, sentence, time } from "../format.js";
import { Failure } from "../request.js";
import { verdictPath } from "../session.js";
import { comparison } from "../widgets/comparison.js";
import { confirmed } from "../widgets/dialogs.js";
import { field } from "../widgets/forms.js";
import { actionButton, notify } from "../widgets/notice.js";
import { facts } from "../widgets/tables.js";
import { outcomeBadge, signerOf } from "../widgets/verdict-table.js";
import { LABELS, REASONS, REVIEWS } from "../words.js";

/** @typedef {Schema<"VerdictRecord">} Verdict */
/** @typedef {NonNullable<Verdict["label"]>} Label */

/** @type {Record<Label, string>} */
const DECISIONS = {
  genuine: "Approve as genuine",
  skilled: "Decline as a skilled forgery",
  imitative: "Decline as an imitative forgery",
};
const NOT_KEPT = "The signature is not kept. The tenant's settings say for how long they are.";

/** @param {Context} context */
export async function verdictScreen(context) {
  const { session, query } = context;
  /** @type {Verdict} */
  const verdict = await session.call(verdictPath(query.get("id") ?? ""));
  const isReviewer = session.is("reviewer");
  const canBeLabelled = verdict.kept || Boolean(verdict.label || verdict.drift_references?.length);
  const sensors = isReviewer && verdict.kept ? (verdict.sensors ?? []) : [];
  const comparisons = await Promise.all(sensors.map((sensor) => caseBy(context, verdict, sensor)));
  const content = [
    html("p", { class: "row" }, outcomeBadge(verdict), !verdict.review && sentence(verdict.message)),
    !isReviewer && verdict.review === "open" && html("p", {}, buttonLink("Check again", location.hash)),
    ...comparisons.flat(),
    isReviewer && !verdict.kept && html("p", { class: "card hint" }, NOT_KEPT),
    isReviewer && canBeLabelled && labelForm(context, verdict),
    html("h2", {}, "Record"),
    record(context, verdict),
  ];
  return { title: `Signature for ${verdict.signer}`, content };
}

/**
 * @param {Context} context
 * @param {Verdict} verdict
 * @param {string} sensor
 */
async function caseBy({ session }, verdict, sensor) {
  const heading = html("h2", {}, `By ${sensor}`);
  try {
    return [heading, comparison(await session.call(`${verdictPath(verdict.id)}/drawing`, { query: { sensor } }))];
  } catch (error) {
    // A case must still be open to a decision when its references are gone.
    if (!(error instanceof Failure) || error.isWorthRetrying) throw error;
    return [heading, html("p", { class: "message doubt" }, sentence(error.message))];
  }
}

/**
 * @param {Context} context
 * @param {Verdict} verdict
 */
function labelForm({ session, refresh }, verdict) {
  const note = html("textarea", { rows: 2, maxlength: 2000 }, verdict.note);
  const isOpen = verdict.review === "open";

  /** @param {Label} label */
  async function give(label) {
    const [words, consequence] = [wordsFor(label), consequenceOf(verdict, label)];
    const verb = verdict.review ? (label === "genuine" ? "Approve" : "Decline") : "Label it";
    if (consequence && !(await confirmed(`${words}: the signature for ${verdict.signer}?`, consequence, verb))) return;
    const path = verdictPath(verdict.id);
    /** @type {Verdict} */
    const latest = await session.call(path);
    if (latest.labelled !== verdict.labelled) {
      await refresh();
      return notify("This signature was labelled meanwhile. That is shown now, and nothing was changed.", "doubt");
    }
    const json = { label, note: note.value === note.defaultValue ? null : note.value };
    /** @type {Verdict} */
    const now = await session.call(`${path}/label`, { method: "PUT", json });
    /** @type {Verdict[]} */
    const [next] = isOpen ? await session.call("reviews", { query: { limit: 1 } }) : [];
    await refresh();
    const outcome = now.review ? ` ${REVIEWS[now.review].title}.` : "";
    const way = next
      ? buttonLink("Next case", address("verdict", { id: next.id }))
      : isOpen && buttonLink("To the queue", address("review"));
    notify(`The signature for ${now.signer} is labelled: ${LABELS[label].toLowerCase()}.${outcome}`, "plain", way);
    if (way) way.focus();
  }

  /** @param {Label} label */
  const wordsFor = (label) => (isOpen ? DECISIONS[label] : LABELS[label]);
  const labels = /** @type {Label[]} */ (Object.keys(LABELS));
  return html(
    "section",
    { class: "card stack" },
    html("h2", {}, isOpen ? "Decision" : "Label"),
    field("Note (optional)", note),
    html(
      "div",
      { class: "row" },
      labels.map((label) => actionButton(wordsFor(label), () => give(label))),
    ),
    html(
      "p",
      { class: "hint" },
      "A skilled forger has practised the motion. An imitative one has only seen the finished signature.",
    ),
  );
}

/**
 * What a label does beyond labelling, and so must be confirmed.
 * @param {Verdict} verdict
 * @param {Label} label
 */
function consequenceOf({ review, station, actor, drift_references, label: before }, label) {
  if (label === "genuine") return review === "open" ? `The transaction at ${station ?? actor} may then go ahead.` : "";
  const isInTemplate = drift_references?.length && (before ?? "genuine") === "genuine";
  if (isInTemplate) return "The template took this signature in. That update is removed for good.";
  return review === "open" || review === "approved" ? "A review that is declined stays declined." : "";
}

/**
 * @param {Context} context
 * @param {Verdict} verdict
 */
function record({ session }, verdict) {
  /** @param {string | null | undefined} text */
  const code = (text) => text && html("code", {}, text);
  return facts([
    ["Signer", signerOf(session, verdict)],
    ["Time", time(verdict.time)],
    ["Verdict", REASONS[verdict.reason].title],
    ["Station", verdict.station ?? verdict.actor],
    ["Transaction", verdict.transaction],
    ["Sensor", verdict.sensors?.map(capitalised).join(" and ")],
    ["Score", score(verdict.score)],
    ["Threshold", score(verdict.threshold)],
    ["Stricter by", score(verdict.stricter_by)],
    ["Label", verdict.label && `${LABELS[verdict.label]}, by key ${verdict.labelled_by} on ${time(verdict.labelled)}`],
    ["Note", verdict.note],
    ["Model", verdict.model_version],
    ["Calibrated on", verdict.calibration],
    ["Document's SHA-256", code(verdict.document_sha256)],
    ["Id", code(verdict.id)],
  ]);
}
