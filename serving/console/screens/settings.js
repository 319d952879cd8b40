// The tenant's settings. An auditor reads them, and an admin changes them.

import { html } from "../dom.js";
import { counted } from "../format.js";
import { confirmed } from "../widgets/dialogs.js";
import { field, select } from "../widgets/forms.js";
import { action, notify } from "../widgets/notice.js";
import { SETTINGS } from "../words.js";

/** @param {Context} context */
export async function settingsScreen({ session, refresh }) {
  /** @type {Schema<"Tenant">} */
  const tenant = await session.call("tenant");
  const number = { type: "number", required: true, step: "any" };
  const shift = html("input", { ...number, min: -3, max: 20, value: tenant.threshold_shift });
  const band = html("input", { ...number, min: 0, max: 20, value: tenant.review_band });
  const days = html("input", { ...number, min: 0, max: 36500, step: 1, value: tenant.keep_days });
  const drift = select({ false: "No", true: "Yes" }, String(tenant.follow_drift));
  const origins = html("textarea", { rows: 3, spellcheck: "false", autocapitalize: "off" }, tenant.origins.join("\n"));

  async function save() {
    const entered = {
      threshold_shift: shift.valueAsNumber,
      review_band: band.valueAsNumber,
      keep_days: days.valueAsNumber,
      follow_drift: drift.value === "true",
      origins: origins.value.split(/[\s,]+/).filter(Boolean),
    };
    // Only what was changed here, so that another admin's change to the rest stands.
    const changes = Object.entries(entered).filter(
      ([name, value]) => String(value) !== String(Reflect.get(tenant, name)),
    );
    if (!changes.length) return notify("Nothing was changed.", "plain");
    const risks = risksOf(tenant, entered);
    if (risks && !(await confirmed(`Change the settings of ${tenant.name}?`, risks, "Change settings"))) return;
    await session.call("tenant", { method: "PATCH", json: Object.fromEntries(changes) });
    await refresh();
    notify("The settings were saved, and hold from the next verdict on.");
  }

  const fields = html(
    "fieldset",
    { class: "stack", disabled: !session.is("admin") },
    field(
      SETTINGS.threshold_shift,
      shift,
      "From -3 to 20. Higher is stricter: fewer forgeries pass, and more genuine signatures fail.",
    ),
    field(
      SETTINGS.review_band,
      band,
      "A signature that misses the threshold by no more than this goes to a reviewer. 0 sends none.",
    ),
    field(SETTINGS.keep_days, days, "With 0, one is kept only while its review is open."),
    field(
      SETTINGS.follow_drift,
      drift,
      "Lets clearly accepted signatures update the template, as a hand changes over the years.",
    ),
    field(
      SETTINGS.origins,
      origins,
      "The sites whose pages may embed the pad, one a line, such as https://app.bank.example.",
    ),
  );
  const end = session.is("admin")
    ? html("div", {}, html("button", { class: "primary" }, "Save"))
    : html("p", { class: "hint" }, "Only an admin can change these.");
  const form = html("form", { class: "card stack narrow", onsubmit: action(save) }, fields, end);
  return { title: `Settings of ${tenant.name}`, content: [form] };
}

/**
 * @param {Schema<"Tenant">} before
 * @param {Pick<Schema<"Tenant">, "keep_days" | "threshold_shift" | "origins">} after
 */
function risksOf(before, { keep_days, threshold_shift, origins }) {
  const dropped = before.origins.filter((origin) => !origins.includes(origin));
  const risks = [
    keep_days < before.keep_days &&
      `Kept signatures older than ${counted(keep_days, "day")} are deleted at once, for good.`,
    threshold_shift < before.threshold_shift && "A lower threshold lets more forgeries pass.",
    dropped.length > 0 && `Pages at ${dropped.join(", ")} can no longer have signatures verified.`,
  ];
  return risks.filter(Boolean).join(" ");
}
