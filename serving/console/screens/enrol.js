// Guides an enrolment, a signature at a time, until the template is good enough.

import { address, buttonLink } from "../address.js";
import { fill, html } from "../dom.js";
import { counted, sentence } from "../format.js";
import { signerPath } from "../session.js";
import { confirmed } from "../widgets/dialogs.js";
import { SigningForm } from "../widgets/signing-form.js";
import { badge } from "../widgets/tables.js";

const ADVISED_REFERENCES = 5;
/** Whoever signs after so long may be somebody else. */
const SITTING_MS = 3 * 60_000;
/** @type {Record<Schema<"Quality">["grade"], { title: string, tone: import("../words.js").Tone }>} */
const GRADES = {
  unknown: { title: "Not graded yet", tone: "plain" },
  weak: { title: "Weak", tone: "bad" },
  fair: { title: "Fair", tone: "doubt" },
  good: { title: "Good", tone: "good" },
};

/** @param {Context} context */
export async function enrolScreen(context) {
  const { session } = context;
  const progress = html("div", { class: "card stack" });
  /** Until when further signatures join this signer's references with no question. */
  let sittingEnds = 0;

  /** @param {string} name */
  async function isMeant(name) {
    const signer = await session.findSigner(name);
    const question = signer
      ? `Add this signature to the ${counted(signer.references.length, "reference")} of ${name}?`
      : `Enrol ${name} as a new signer?`;
    const consequence =
      "It is not verified, and from now on it counts as genuine. Check their identity in another way first.";
    return confirmed(question, consequence, signer ? "Add reference" : "Enrol signer");
  }

  /**
   * @param {string} name
   * @param {Schema<"Signer">} signer
   */
  function enrolled(name, signer) {
    // Beyond the advised number, only a signature of another day helps.
    const quality = signer.quality?.find((one) => one.sensor === signer.references.at(-1)?.sensor);
    const isComplete = (quality?.references ?? 0) >= ADVISED_REFERENCES;
    if (name === form.name) {
      sittingEnds = isComplete ? 0 : Date.now() + SITTING_MS;
      fill(progress, progressOf(signer));
    }
    const ways = html(
      "div",
      { class: "row" },
      buttonLink("Verify this signer", address("verify", { signer: name })),
      html("button", { onclick: () => form.nextSigner() }, "Next signer"),
    );
    const isWeak = isComplete && quality?.grade === "weak";
    const content =
      quality && isComplete
        ? [
            qualityOf(quality),
            html("p", {}, isWeak ? "They will often be rejected." : "That is enough for today."),
            ways,
          ]
        : [html("p", {}, "Ask them to sign again.")];
    /** @type {import("../words.js").Tone} */
    const tone = isWeak ? "doubt" : "plain";
    return { tone, title: `Reference ${signer.references.length} saved: ${name}`, content };
  }

  function startOver() {
    sittingEnds = 0;
    fill(
      progress,
      html("p", {}, `Name the signer, and have them sign ${ADVISED_REFERENCES} times, as they always do.`),
    );
  }

  /** @type {SigningForm} */
  const form = new SigningForm(
    context,
    {
      screen: "enrol",
      verb: "Enrol",
      onNewSigner: startOver,
      onLookUp(name, signer) {
        if (sittingEnds) return; // An enrolment's own answer says more.
        fill(
          progress,
          signer ? progressOf(signer) : [html("p", {}, `${name} is a new signer.`), steps("Signatures", 0)],
        );
      },
      prepare(name, body) {
        let isConfirmed = Date.now() < sittingEnds;
        return async (headers) => {
          isConfirmed ||= await isMeant(name);
          if (!isConfirmed) return { tone: "plain", title: `Nothing was enrolled: ${name}` };
          return enrolled(
            name,
            await session.call(`${signerPath(name)}/signatures`, { method: "POST", headers, body }),
          );
        };
      },
    },
    progress,
  );
  startOver();
  return { title: "Enrol a signer", content: [form.element] };
}

/** @param {Schema<"Quality">} quality */
function qualityOf({ grade, advice }) {
  return html("p", {}, "Quality: ", badge(GRADES[grade]), ` ${sentence(advice)}`);
}

/** @param {Schema<"Signer">} signer */
function progressOf(signer) {
  const genuine = signer.references.filter((one) => one.label === "genuine");
  const sensors = [...new Set(genuine.map((one) => one.sensor))];
  const parts = sensors.flatMap((sensor) => {
    const quality = signer.quality?.find((one) => one.sensor === sensor);
    const count = quality?.references ?? genuine.filter((one) => one.sensor === sensor).length;
    const unusable = Object.values(quality?.left_out ?? {});
    return [
      steps(`Signatures by ${sensor}`, count),
      quality && qualityOf(quality),
      unusable.length > 0 &&
        html("p", {}, `${counted(unusable.length, "reference")} can no longer be used: ${unusable[0]}.`),
    ];
  });
  const similar = signer.similar.length > 0 && `Other signers have nearly this name: ${signer.similar.join(", ")}.`;
  return [
    html("p", {}, `${signer.id} has ${counted(signer.references.length, "reference")}.`),
    ...parts,
    similar && html("p", { class: "message doubt" }, similar),
  ];
}

/**
 * @param {string} label
 * @param {number} count
 */
function steps(label, count) {
  const goal = Math.max(ADVISED_REFERENCES, count);
  return html(
    "label",
    { class: "field" },
    `${label}: ${count} of ${goal}`,
    html("progress", { max: goal, value: count }),
  );
}
