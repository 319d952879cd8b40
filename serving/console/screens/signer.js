// One signer: their failures, their references and their recent verdicts.

import { address, buttonLink, signerLink } from "../address.js";
import { html } from "../dom.js";
import { capitalised, counted, time } from "../format.js";
import { signerPath } from "../session.js";
import { confirmed } from "../widgets/dialogs.js";
import { drawing } from "../widgets/drawing.js";
import { actionButton, notify } from "../widgets/notice.js";
import { badge, facts } from "../widgets/tables.js";
import { verdictTable } from "../widgets/verdict-table.js";

const RECENT_VERDICTS = 10;

/** @param {Context} context */
export async function signerScreen(context) {
  const { session, query } = context;
  const name = query.get("id") ?? "";
  /** @type {[Schema<"Signer">, Schema<"VerdictRecord">[], Schema<"DrawnReference">[] | null]} */
  const [signer, verdicts, drawn] = await Promise.all([
    session.call(signerPath(name)),
    session.call("verdicts", { query: { signer: name, limit: RECENT_VERDICTS } }),
    session.is("reviewer") ? session.call(`${signerPath(name)}/drawings`) : null,
  ]);
  const cards = signer.references.map((_, at) => referenceCard(context, signer, at, drawn));
  const seesAllVerdicts = session.is("reviewer", "auditor");
  const content = [
    facts([
      ["Enrolled", time(signer.created)],
      ["Failures in a row", String(signer.failures)],
      ["Delayed until", signer.delayed_until && badge({ title: time(signer.delayed_until), tone: "bad" })],
      [
        "Nearly the same name",
        signer.similar.length > 0 && html("span", { class: "row" }, signer.similar.map(signerLink)),
      ],
    ]),
    html("div", { class: "row" }, actions(context, signer)),
    html("h2", {}, counted(cards.length, "reference")),
    !drawn &&
      html(
        "p",
        { class: "hint" },
        "A picture of a reference would help a forger, so only reviewers and admins see one.",
      ),
    html("div", { class: "gallery" }, cards),
    html("h2", {}, seesAllVerdicts ? "Recent verdicts" : "Recent verdicts at this desk"),
    verdictTable(session, verdicts, "There are none."),
    verdicts.length === RECENT_VERDICTS &&
      html("p", {}, buttonLink("All their verdicts", address("verdicts", { signer: name }))),
  ];
  return { title: signer.id, content };
}

/**
 * @param {Context} context
 * @param {Schema<"Signer">} signer
 */
function actions({ session, refresh }, { id: name, failures, delayed_until, references }) {
  async function clearFailures() {
    await session.call(`${signerPath(name)}/delay`, { method: "DELETE" });
    await refresh();
    notify(`${name} has no failures counted, and may sign now.`);
  }

  async function deleteSigner() {
    const loss = `Their ${counted(references.length, "reference")} and all their verdicts go for good. The audit trail keeps their name.`;
    if (!(await confirmed(`Delete ${name}?`, loss, "Delete signer"))) return;
    await session.call(signerPath(name), { method: "DELETE" });
    // Changing the screen dismisses notices, so this one waits for that.
    addEventListener("hashchange", () => notify(`${name} was deleted.`), { once: true });
    location.replace(address("signers"));
  }

  const isAdmin = session.is("admin");
  return [
    session.is("enroller") && buttonLink("Verify", address("verify", { signer: name })),
    session.is("enroller") && buttonLink("Add a reference", address("enrol", { signer: name })),
    session.is("auditor") && buttonLink("Their audit trail", address("audit", { signer: name })),
    isAdmin && failures > 0 && actionButton(delayed_until ? "Lift the delay" : "Clear the failures", clearFailures),
    isAdmin && actionButton("Delete signer", deleteSigner, { class: "danger" }),
  ];
}

/**
 * @param {Context} context
 * @param {Schema<"Signer">} signer
 * @param {number} at
 * @param {Schema<"DrawnReference">[] | null} drawn
 */
function referenceCard({ session, refresh }, signer, at, drawn) {
  const { id, sensor, label, origin, created } = signer.references[at];
  const title = `Reference ${at + 1}`;
  const motion = drawn?.find((one) => one.id === id);

  async function remove() {
    const path = `${signerPath(signer.id)}/signatures/${id}`;
    /** @type {Schema<"Signer">} */
    const { removed } = await session.call(path, { method: "DELETE", query: { dry_run: true } });
    const updates = (removed?.length ?? 1) - 1;
    const loss = [
      `It was made by ${sensor} on ${time(created)}, and cannot be brought back.`,
      updates > 0 && `With it, the template loses ${counted(updates, "later update")}.`,
      removed?.length === signer.references.length && `${signer.id} cannot be verified until they enrol again.`,
    ];
    const question = `Remove reference ${at + 1} of ${signer.id}?`;
    if (!(await confirmed(question, loss.filter(Boolean).join(" "), "Remove reference"))) return;
    await session.call(path, { method: "DELETE" });
    await refresh();
    notify(`The reference of ${time(created)} was removed.`);
  }

  const caption = html(
    "figcaption",
    { class: "stack" },
    html(
      "div",
      { class: "row" },
      html("strong", {}, title),
      label !== "genuine" && badge({ title: `${capitalised(label)} forgery`, tone: "bad" }),
      origin === "drift" && badge({ title: "From a verdict", tone: "plain" }),
      drawn && !motion && badge({ title: "No longer usable", tone: "doubt" }),
    ),
    html(
      "span",
      { class: "hint" },
      `${capitalised(sensor)}, ${motion ? `${motion.times_s.at(-1)?.toFixed(1)} s, ` : ""}${time(created)}`,
    ),
    session.is("admin") &&
      html("div", {}, actionButton("Remove", remove, { "aria-label": `Remove reference ${at + 1}` })),
  );
  return html("figure", { class: "card" }, motion && drawing(sensor, motion, title).picture, caption);
}
