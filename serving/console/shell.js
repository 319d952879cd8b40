// The frame around the screens: the menu of the key's role, and the screen that the address names.

import { address, buttonLink, currentAddress } from "./address.js";
import { fill, html } from "./dom.js";
import { sentence } from "./format.js";
import { Failure } from "./request.js";
import { auditScreen } from "./screens/audit.js";
import { enrolScreen } from "./screens/enrol.js";
import { keysScreen } from "./screens/keys.js";
import { modelsScreen } from "./screens/models.js";
import { overviewScreen } from "./screens/overview.js";
import { reviewScreen } from "./screens/review.js";
import { settingsScreen } from "./screens/settings.js";
import { signerScreen } from "./screens/signer.js";
import { signersScreen } from "./screens/signers.js";
import { verdictScreen } from "./screens/verdict.js";
import { verdictsScreen } from "./screens/verdicts.js";
import { verifyScreen } from "./screens/verify.js";
import { closeDialogs } from "./widgets/dialogs.js";
import { dismissNotice, noticeArea } from "./widgets/notice.js";

/**
 * @typedef {object} Screen
 * @property {string} name
 * @property {(context: Context) => Promise<View>} draw
 * @property {import("./session.js").Role[]} roles An admin sees every screen.
 * @property {string} [menu] Its entry in the menu.
 * @property {string} [under] The screen whose entry it belongs to.
 */

/** @type {import("./session.js").Role[]} */
const STAFF = ["enroller", "reviewer", "auditor"];
/** @type {Screen[]} A role starts on the first that it may see. */
const SCREENS = [
  { name: "verify", menu: "Verify", draw: verifyScreen, roles: ["station", "enroller"] },
  { name: "enrol", menu: "Enrol", draw: enrolScreen, roles: ["enroller"] },
  { name: "review", menu: "Review", draw: reviewScreen, roles: ["reviewer"] },
  { name: "overview", menu: "Overview", draw: overviewScreen, roles: ["auditor"] },
  { name: "signers", menu: "Signers", draw: signersScreen, roles: STAFF },
  { name: "signer", under: "signers", draw: signerScreen, roles: STAFF },
  { name: "verdicts", menu: "Verdicts", draw: verdictsScreen, roles: ["station", ...STAFF] },
  { name: "verdict", under: "verdicts", draw: verdictScreen, roles: ["station", ...STAFF] },
  { name: "audit", menu: "Audit trail", draw: auditScreen, roles: ["auditor"] },
  { name: "keys", menu: "Keys", draw: keysScreen, roles: ["auditor"] },
  { name: "models", menu: "Models", draw: modelsScreen, roles: ["auditor"] },
  { name: "settings", menu: "Settings", draw: settingsScreen, roles: ["auditor"] },
];

/**
 * @param {import("./session.js").Session} session
 * @param {AbortSignal} signedOut
 * @param {() => void} signOut
 */
export function showScreens(session, signedOut, signOut) {
  const own = SCREENS.filter((screen) => session.is(...screen.roles));
  const links = own.flatMap(({ name, menu }) => (menu ? html("a", { href: address(name) }, menu) : []));
  const main = html("main");
  let latest = 0;

  /** @param {{ isNew: boolean }} occasion A screen that is only drawn again keeps its place on the page. */
  async function draw({ isNew }) {
    if (!currentAddress().screen) history.replaceState(null, "", address(own[0].name));
    const { screen: name, query } = currentAddress();
    const screen = own.find((one) => one.name === name);
    const turn = ++latest;
    const refresh = async () => {
      if (turn === latest) await draw({ isNew: false });
    };
    if (isNew) leave(screen);
    const view = await viewOf(screen, { session, query, refresh, kept: [] }, own[0].name);
    if (turn !== latest || signedOut.aborted) return; // Another screen was asked for meanwhile.
    const heading = html("h1", { tabindex: -1 }, view.title);
    document.title = `${screen?.menu ?? view.title} · mmsign`;
    fill(main, heading, view.content);
    const first = isNew ? main.querySelector("[data-focus]") : null;
    (first instanceof HTMLElement ? first : heading).focus({ preventScroll: true });
  }

  /** @param {Screen | undefined} next */
  function leave(next) {
    closeDialogs();
    dismissNotice();
    fill(main, html("p", { class: "hint loading" }, "Loading…"));
    for (const link of links) {
      link.ariaCurrent = next && link.hash === address(next.under ?? next.name) ? "page" : null;
      if (link.ariaCurrent) link.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
    scrollTo(0, 0);
  }

  const { tenant, role } = session.caller;
  const account = html(
    "div",
    { class: "account" },
    html("span", { title: tenant }, `${tenant} (${role})`),
    html("button", { onclick: signOut }, "Sign out"),
  );
  const header = html(
    "header",
    {},
    html("strong", {}, "mmsign"),
    html("nav", { "aria-label": "Screens" }, links),
    account,
  );
  fill(document.body, header, main, noticeArea);
  addEventListener("hashchange", () => draw({ isNew: true }), { signal: signedOut });
  // A link to the address that is already shown changes nothing by itself, but should fetch it anew.
  /** @param {MouseEvent} event */
  const redrawIfCurrent = ({ target }) => {
    if (target instanceof HTMLAnchorElement && target.hash && target.hash === location.hash) draw({ isNew: true });
  };
  addEventListener("click", redrawIfCurrent, { signal: signedOut });
  draw({ isNew: true });
}

/**
 * @param {Screen | undefined} screen
 * @param {Context} context
 * @param {string} home
 * @returns {Promise<View>}
 */
async function viewOf(screen, context, home) {
  if (!screen) {
    const why = html("p", {}, `There is no such screen for the role ${context.session.caller.role}.`);
    return { title: "Not found", content: [why, html("p", {}, buttonLink("Go to the start", address(home)))] };
  }
  try {
    return await screen.draw(context);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const way = error.isWorthRetrying
      ? buttonLink("Try again", location.hash)
      : buttonLink("Start over", address(screen.under ?? screen.name));
    const why = html("p", { role: "alert", class: "message bad" }, sentence(error.message));
    return { title: screen.menu ?? "Cannot be shown", content: [...context.kept, why, html("p", {}, way)] };
  }
}
