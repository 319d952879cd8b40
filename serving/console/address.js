// A screen's address is the part of the URL after #, such as #/signers?search=kim.

import { html } from "./dom.js";
import { queryString } from "./session.js";

/**
 * @param {string} screen
 * @param {import("./session.js").Query} [query]
 */
export const address = (screen, query = {}) => `#/${screen}${queryString(query)}`;

export function currentAddress() {
  const [, screen = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { screen, query: new URLSearchParams(query) };
}

/**
 * @param {string} text
 * @param {string} href
 */
export const buttonLink = (text, href) => html("a", { class: "button", href }, text);

/** @param {string} name */
export const signerLink = (name) => html("a", { href: address("signer", { id: name }) }, name);
