// The models that the tenant has been served. An admin rolls the current one back.

import { html } from "../dom.js";
import { capitalised, time } from "../format.js";
import { confirmed } from "../widgets/dialogs.js";
import { actionButton, notify } from "../widgets/notice.js";
import { badge, table } from "../widgets/tables.js";

/** @typedef {Schema<"Publication">} Model */

/** @param {Context} context */
export async function modelsScreen(context) {
  /** @type {Model[]} */
  const models = await context.session.call("models");
  const sections = ["pen", "radar"].flatMap((sensor) => {
    const own = models.filter((model) => model.sensor === sensor);
    const list = table(
      own,
      [
        { heading: "Version", cell: (model) => model.version },
        { heading: "State", cell: stateOf },
        { heading: "Published", cell: (model) => time(model.published) || "Installed with mmsign" },
        { heading: "By key", cell: (model) => model.published_by },
        { heading: "Withdrawn", cell: (model) => time(model.withdrawn) },
      ],
      "",
    );
    // The list runs from the newest to the installed one, where a rollback ends.
    const [served, before] = own.slice(own.findIndex((model) => model.served)).filter((model) => !model.withdrawn);
    const canRollBack = context.session.is("admin") && before !== undefined;
    return [
      html("h2", {}, capitalised(sensor)),
      list,
      canRollBack && html("p", {}, rollBackButton(context, served, before)),
    ];
  });
  const how = html(
    "p",
    { class: "hint" },
    "A model is published with ",
    html("code", {}, "mmsign models publish"),
    ".",
  );
  return { title: "Models", content: [...sections, how] };
}

/** @param {Model} model */
function stateOf({ served, withdrawn }) {
  return badge(
    served ? { title: "Served", tone: "good" } : { title: withdrawn ? "Withdrawn" : "Earlier", tone: "plain" },
  );
}

/**
 * @param {Context} context
 * @param {Model} served
 * @param {Model} before
 */
function rollBackButton({ session, refresh }, { sensor, version }, before) {
  async function rollBack() {
    const consequence = `Every station is served ${before.version} at once. Nobody has to enrol again.`;
    if (!(await confirmed(`Withdraw the ${sensor} model ${version}?`, consequence, "Roll back"))) return;
    await session.call(`tenant/models/${sensor}`, { method: "DELETE", query: { version } }).finally(refresh);
    notify(`The ${sensor} model ${version} was withdrawn.`);
  }
  return actionButton(`Roll back the ${sensor} model`, rollBack, { class: "danger" });
}
