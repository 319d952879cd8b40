// The key that the console works with, which lasts as long as the tab, and the calls made with it.

import { Failure, request, requestJson } from "./request.js";

const STORED_AS = "mmsign-key";
const KEY_SHAPE = /^[!-~]+$/;

/** @typedef {Schema<"Caller">["role"]} Role */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query Blank values are left out. */
/** @typedef {import("./request.js").Options & { query?: Query, json?: object }} Options */

/** Fires `lapse` when the service no longer takes the key. */
export class Session extends EventTarget {
  #key;

  /**
   * @param {string} key
   * @param {Schema<"Caller">} caller
   */
  constructor(key, caller) {
    super();
    this.#key = key;
    this.caller = caller;
  }

  /** @param {string} key */
  static async open(key) {
    if (!KEY_SHAPE.test(key)) throw new Failure("bad_key", "this is not a key; one begins with mms_", 401);
    const session = new Session(key, await requestJson("v1/me", key));
    sessionStorage.setItem(STORED_AS, key);
    return session;
  }

  static storedKey() {
    return sessionStorage.getItem(STORED_AS);
  }

  static forgetKey() {
    sessionStorage.removeItem(STORED_AS);
  }

  /**
   * Whether the key has one of these roles. An admin has them all. The service checks again.
   * @param {...Role} roles
   */
  is(...roles) {
    return this.caller.role === "admin" || roles.includes(this.caller.role);
  }

  /**
   * @param {string} path Below /v1.
   * @param {Options} [options]
   * @returns {Promise<any>}
   */
  call(path, options) {
    return this.#send(requestJson, path, options);
  }

  /**
   * Null for one who is not enrolled.
   * @param {string} name
   * @returns {Promise<Schema<"Signer"> | null>}
   */
  async findSigner(name) {
    try {
      return await this.call(signerPath(name));
    } catch (error) {
      if (error instanceof Failure && error.code === "unknown_signer") return null;
      throw error;
    }
  }

  /**
   * @param {string} path
   * @param {Query} query
   */
  download(path, query) {
    return this.#send(request, path, { query });
  }

  /**
   * @template Answer
   * @param {(url: string, key: string, options: Options) => Promise<Answer>} send
   * @param {string} path
   * @param {Options} [options]
   */
  async #send(send, path, { query = {}, json, ...options } = {}) {
    const content = json && { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } };
    try {
      return await send(`v1/${path}${queryString(query)}`, this.#key, { ...options, ...content });
    } catch (error) {
      if (error instanceof Failure && error.status === 401) this.dispatchEvent(new Event("lapse"));
      throw error;
    }
  }
}

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} name */
export const signerPath = (name) => `signers/${segment(name, "a signer's name")}`;
/** @param {string} id */
export const verdictPath = (id) => `verdicts/${segment(id, "a verdict's id")}`;

/**
 * Even escaped, a slash or dots alone would lead to another route.
 * @param {string} text
 * @param {string} kind
 */
function segment(text, kind) {
  if (/^\.{0,2}$|\//.test(text)) throw new Failure("bad_name", `${kind} has no slash, and is more than dots`, 422);
  return encodeURIComponent(text);
}
