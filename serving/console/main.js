// Starts the console: the sign-in form, or the screens of the key's role.

import { fill, html } from "./dom.js";
import { sentence } from "./format.js";
import { Failure } from "./request.js";
import { Session } from "./session.js";
import { showScreens } from "./shell.js";
import { field } from "./widgets/forms.js";

/** So that an open console does not outlast its key. */
const KEY_CHECK_MS = 10_000;
const LAPSED = "Your key was revoked or has expired. Sign in with another.";

/** @type {AbortController | undefined} Ends all that the signed-in console does. */
let signedIn;

/** @param {string} key */
async function signIn(key) {
  const session = await Session.open(key);
  signedIn?.abort();
  signedIn = new AbortController();
  const { signal } = signedIn;
  // Only a lapse matters here, and the session announces that itself.
  const checkKey = () => session.call("me").catch(() => {});
  const timer = setInterval(checkKey, KEY_CHECK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  for (const type of ["focus", "hashchange"]) addEventListener(type, checkKey, { signal });
  session.addEventListener("lapse", () => signOut(LAPSED), { signal });
  showScreens(session, signal, () => {
    history.pushState(null, "", location.pathname); // The next person does not start on this one's screen.
    signOut();
  });
}

function signOut(reason = "") {
  Session.forgetKey();
  showSignIn(reason);
}

/**
 * @param {string} problem
 * @param {string} [key] To try again with.
 */
function showSignIn(problem, key) {
  signedIn?.abort();
  const input = html("input", { type: "password", required: true, autocomplete: "off" });
  input.value = key ?? "";
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    trySignIn(input.value.trim());
  };
  const advice = [
    "Ask your admin for one. The first is made with ",
    html("code", {}, "mmsign keys create default --role admin"),
  ];
  document.title = "Sign in · mmsign";
  fill(
    document.body,
    html(
      "main",
      { class: "sign-in" },
      html("h1", {}, "Sign in to mmsign"),
      html(
        "form",
        { class: "card stack", onsubmit },
        field("Key", input),
        html("button", { class: "primary" }, "Sign in"),
        html("p", { role: "alert", class: "message bad" }, problem),
        html("p", { class: "hint" }, advice),
      ),
    ),
  );
  input.focus();
}

/** @param {string} key */
async function trySignIn(key) {
  try {
    await signIn(key);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (error.isWorthRetrying) showSignIn(`${sentence(error.message)} Try again.`, key);
    else signOut(sentence(error.message));
  }
}

/** `mmsign serve` prints a link with a first key. It is taken out of the address, and so out of the history. */
function linkedKey() {
  if (!location.hash.startsWith("#key=")) return null;
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  history.replaceState(null, "", location.pathname);
  return key;
}

addEventListener("hashchange", () => {
  const key = linkedKey();
  if (key) trySignIn(key);
});
const key = linkedKey() ?? Session.storedKey();
if (key) trySignIn(key);
else showSignIn("");
