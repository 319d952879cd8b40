// The tenant's keys. An admin makes and revokes them.

import { address } from "../address.js";
import { html } from "../dom.js";
import { capitalised, time } from "../format.js";
import { Failure } from "../request.js";
import { confirmed, showDialog } from "../widgets/dialogs.js";
import { field, filterForm, select } from "../widgets/forms.js";
import { action, actionButton, notify } from "../widgets/notice.js";
import { badge, table } from "../widgets/tables.js";
import { ROLES } from "../words.js";

/** @typedef {Schema<"Key">} Key */

const STATES = /** @type {const} */ ({
  active: { title: "Active", tone: "good" },
  expired: { title: "Expired", tone: "doubt" },
  revoked: { title: "Revoked", tone: "plain" },
});
const FILTERS = [
  { name: "search", label: "Name or id" },
  { name: "state", label: "State", choices: { active: "Active", expired: "Expired", revoked: "Revoked" } },
];

/** @param {Key} key */
function stateOf({ revoked, expires }) {
  if (revoked) return "revoked";
  return expires && Date.parse(expires) <= Date.now() ? "expired" : "active";
}

/** @param {Context} context */
export async function keysScreen(context) {
  const { session } = context;
  const { form, chosen } = filterForm(FILTERS, context, "Search");
  /** @type {Key[]} */
  const keys = await session.call("keys");
  const matching = keys
    .filter((key) => `${key.name}\n${key.id}`.toLowerCase().includes(chosen.search.toLowerCase()))
    .filter((key) => !chosen.state || chosen.state === stateOf(key));
  const own = badge({ title: "Your key", tone: "doubt" });
  const list = table(
    matching.reverse(),
    [
      {
        heading: "Name",
        cell: (key) => html("span", {}, key.name || "(none)", " ", key.id === session.caller.id && own),
      },
      { heading: "Id", cell: (key) => html("a", { href: address("audit", { station: key.id }) }, key.id) },
      { heading: "Role", cell: (key) => capitalised(key.role) },
      { heading: "State", cell: (key) => badge(STATES[stateOf(key)]) },
      { heading: "Expires", cell: (key) => time(key.expires) || "Never" },
      { heading: "Last active", cell: (key) => time(key.last_used) || "Never" },
      session.is("admin") && {
        heading: "Action",
        cell: (key) => stateOf(key) === "active" && revokeButton(context, key),
      },
    ],
    "No key matches.",
  );
  return { title: "Keys", content: [session.is("admin") && creationForm(context), form, list] };
}

/** @param {Context} context */
function creationForm({ session, refresh }) {
  const name = html("input", { required: true, maxlength: 200, autocomplete: "off" });
  const role = select(ROLES, "station");
  const lastDay = html("input", { type: "date" });

  async function create() {
    // The service would end a bare day at midnight in UTC.
    const expires = lastDay.value ? new Date(`${lastDay.value}T23:59:59`).toISOString() : null;
    /** @type {Schema<"NewKey">} */
    const made = await session
      .call("keys", { method: "POST", json: { name: name.value.trim(), role: role.value, expires } })
      .catch(async (error) => {
        if (!(error instanceof Failure && error.isWorthRetrying)) throw error;
        // It may have been made all the same, so a blind retry could leave a key that nobody holds.
        await refresh();
        throw new Failure(error.code, `${error.message}; if the key is listed, revoke it and make another`, 409);
      });
    await showKey(made);
    await refresh();
  }

  return html(
    "form",
    { class: "card filters", onsubmit: action(create) },
    field("Name of a new key", name),
    field("Role", role),
    field("Last day (optional)", lastDay),
    html("div", {}, html("button", { class: "primary" }, "Make key")),
  );
}

/** @param {Schema<"NewKey">} made */
function showKey({ name, key }) {
  const status = html("span", { role: "status" });
  const secret = html("code", { class: "secret" }, key);
  async function copy() {
    getSelection()?.selectAllChildren(secret);
    status.textContent = await navigator.clipboard.writeText(key).then(
      () => "Copied.",
      () => "The browser refused. Copy the selected key yourself.",
    );
  }
  const buttons = [
    html("button", { type: "button", class: "primary", onclick: copy }, "Copy"),
    html("button", {}, "Done"),
    status,
  ];
  return showDialog(`The key of ${name}`, [html("p", {}, "It is shown only now."), secret], buttons);
}

/**
 * @param {Context} context
 * @param {Key} key
 */
function revokeButton({ session, refresh }, { id, name, role }) {
  const title = name ? `${name} (${id})` : id;
  async function revoke() {
    const consequence =
      id === session.caller.id
        ? "This is your own key. You will be signed out, and it will never work again."
        : "It stops working at once, and for good.";
    if (!(await confirmed(`Revoke the ${role} key ${title}?`, consequence, "Revoke key"))) return;
    await session.call(`keys/${id}`, { method: "DELETE" });
    await refresh();
    notify(`The key ${title} was revoked.`);
  }
  return actionButton("Revoke", revoke, { "aria-label": `Revoke ${title}` });
}
