// One exchange with the service, which ends in an answer or a `Failure`, and never hangs.

const PATIENCE_MS = 15_000;
/** A browser tells nothing of an upload's progress, so a large one is given time by its size. */
const SLOWEST_BYTES_PER_MS = 250;

export class Failure extends Error {
  /**
   * @param {string} code The service's, or `no_answer`.
   * @param {string} message
   * @param {number} [status]
   */
  constructor(code, message, status = 0) {
    super(message);
    this.code = code;
    this.status = status;
  }

  /** The request may or may not have been carried out, and the same one may well succeed. */
  get isWorthRetrying() {
    return this.status === 0 || this.status === 408 || this.status >= 500 || this.code === "rate_limited";
  }
}

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {FormData | Blob | string} [body]
 * @property {Record<string, string>} [headers]
 */

/**
 * The answer's body.
 * @param {URL | string} url
 * @param {string} key Or a token.
 * @param {Options} [options]
 */
export async function request(url, key, { method, body, headers } = {}) {
  const aborter = new AbortController();
  let timer = setTimeout(() => aborter.abort(), PATIENCE_MS + bytesOf(body) / SLOWEST_BYTES_PER_MS);
  const sent = { ...headers, Authorization: `Bearer ${key}` };
  const chunks = [];
  let response;
  try {
    response = await fetch(url, { method, body, headers: sent, signal: aborter.signal, cache: "no-store" });
    const reader = response.body?.getReader();
    // A long export may take its time, for as long as it keeps coming.
    for (let read = await reader?.read(); read?.value; read = await reader?.read()) {
      chunks.push(read.value);
      clearTimeout(timer);
      timer = setTimeout(() => aborter.abort(), PATIENCE_MS);
    }
  } catch {
    const cause = aborter.signal.aborted ? "did not answer in time" : "could not be reached";
    throw new Failure("no_answer", `the service ${cause}`);
  } finally {
    clearTimeout(timer);
  }
  const answer = new Blob(chunks, { type: response.headers.get("Content-Type") ?? "" });
  if (response.ok) return answer;
  // A proxy in between answers in its own words.
  const fault = (await new Response(answer).json().catch(() => null))?.error;
  throw new Failure(
    fault?.code ?? "no_answer",
    fault?.message ?? `the service answered ${response.status}`,
    response.status,
  );
}

/**
 * @param {URL | string} url
 * @param {string} key
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function requestJson(url, key, options) {
  const answer = await request(url, key, options);
  return new Response(answer).json().catch(() => {
    throw new Failure("no_answer", "something other than the service answered");
  });
}

/** @param {Options["body"]} body */
function bytesOf(body) {
  const parts = body instanceof FormData ? [...body.values()] : [body];
  return parts.reduce((sum, part) => sum + (part instanceof Blob ? part.size : 0), 0);
}
