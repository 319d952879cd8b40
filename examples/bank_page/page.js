// When the pad has its verdict, the bank's backend says what became of the transfer.

addEventListener("verdict", async (event) => {
  const { reason, transaction } = /** @type {CustomEvent} */ (event).detail;
  if (reason === "sign_again") return; // The token still holds, and the pad asks again by itself.
  const answer = await fetch(`transfers/${encodeURIComponent(transaction)}`);
  document.querySelector("#transfer")?.replaceChildren(await answer.text());
});
