// Verifies a signature at the desk. Whoever signs can see this screen, so it shows no reference and no score unasked.

import { address, buttonLink } from "../address.js";
import { html } from "../dom.js";
import { score, sentence, time } from "../format.js";
import { Failure } from "../request.js";
import { signerPath } from "../session.js";
import { comparison } from "../widgets/comparison.js";
import { showDialog } from "../widgets/dialogs.js";
import { field } from "../widgets/forms.js";
import { SigningForm } from "../widgets/signing-form.js";
import { REASONS } from "../words.js";

/** @param {Context} context */
export async function verifyScreen(context) {
  const { session } = context;
  const transaction = html("input", { autocomplete: "off", autocapitalize: "off", maxlength: 200 });
  let isTransactionUsed = false;
  transaction.addEventListener("input", () => {
    isTransactionUsed = false;
    form.clearResult();
  });

  /** @type {SigningForm} */
  const form = new SigningForm(context, {
    screen: "verify",
    verb: "Verify",
    fields: [field("Transaction (optional)", transaction)],
    onNewSigner() {
      if (isTransactionUsed) transaction.value = "";
    },
    onLookUp(name, signer) {
      if (!signer) form.advise(`Nobody is enrolled as ${name}. Check the name.`);
      else if (signer.delayed_until) {
        form.advise(
          `${name} has failed ${signer.failures} times in a row, and must wait until ${time(signer.delayed_until)}.`,
        );
      }
    },
    prepare(name, body) {
      body.append("transaction", transaction.value.trim());
      isTransactionUsed = true;
      return async (headers) => {
        const query = { draw: session.is("admin") };
        try {
          return result(await session.call(`${signerPath(name)}/verify`, { method: "POST", query, headers, body }));
        } catch (error) {
          // Mending a mistyped name must not lose the transaction.
          if (error instanceof Failure && error.code === "unknown_signer") isTransactionUsed = false;
          throw error;
        }
      };
    },
  });

  /** @param {Schema<"Verdict">} verdict */
  function result(verdict) {
    const { title, tone, next } = REASONS[verdict.reason];
    const { drawing } = verdict;
    const buttons = [
      html("button", { onclick: () => form.nextSigner() }, "Next signer"),
      verdict.reason === "review" && buttonLink("Follow the review", address("verdict", { id: verdict.id })),
      drawing && html("button", { onclick: () => showGrounds(verdict, drawing) }, "Show references"),
    ];
    const stamp = [time(verdict.time), verdict.transaction].filter(Boolean).join(" · ");
    const content = [
      html("p", {}, `${sentence(verdict.message)} `, html("strong", {}, next)),
      html("p", { class: "hint" }, stamp),
      html("div", { class: "row" }, buttons),
    ];
    return { tone, title: `${title}: ${verdict.signer}`, content };
  }

  return { title: "Verify a signature", content: [form.element] };
}

/**
 * @param {Schema<"Verdict">} verdict
 * @param {Schema<"Drawing">} drawing
 */
function showGrounds(verdict, drawing) {
  const figures = `Score ${score(verdict.score)}, threshold ${score(verdict.threshold)}.`;
  const model = html("p", { class: "hint" }, `Model ${verdict.model_version}, calibrated on ${verdict.calibration}.`);
  showDialog(`${REASONS[verdict.reason].title}: ${verdict.signer}`, [
    html("p", {}, figures),
    comparison(drawing),
    model,
  ]);
}
