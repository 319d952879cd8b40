// Only the bank's backend knows what became of the transfer, so the page asks it whenever the pad is done.

async function showTransfer() {
  const status = /** @type {HTMLElement} */ (document.querySelector("#transfer"));
  const answer = await fetch(`transfers/${status.dataset.transaction}`);
  status.textContent = await answer.text();
}

addEventListener("verdict", (event) => {
  // After "sign again" the token still holds, and the pad asks again by itself.
  if (/** @type {CustomEvent} */ (event).detail.reason !== "sign_again") showTransfer();
});
// A signature may have been accepted although its answer never came.
addEventListener("failure", showTransfer);
