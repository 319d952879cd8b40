// Times and numbers, in the browser's own language and time zone.

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });
const PERCENT = new Intl.NumberFormat(undefined, { style: "percent", minimumFractionDigits: 1 });

export const TIME_ZONE = TIME.resolvedOptions().timeZone;

/** @param {string} text */
const onOneLine = (text) => text.replaceAll(" ", "\u00a0");

/** @param {string | null | undefined} iso */
export const time = (iso) => (iso ? [DATE, TIME].map((part) => onOneLine(part.format(new Date(iso)))).join(" ") : "");
/** @param {string} iso Such as 2027-01-31. */
export const day = (iso) => onOneLine(DAY.format(new Date(iso)));
/** @param {number} share */
export const percent = (share) => PERCENT.format(share);
/** @param {number | null | undefined} value */
export const score = (value) => value?.toFixed(2) ?? "";

/**
 * @param {number} number
 * @param {string} thing
 */
export const counted = (number, thing) => `${number.toLocaleString()} ${thing}${number === 1 ? "" : "s"}`;

/**
 * The service's messages are clauses. One that begins with a name, such as a file's, keeps its case.
 * @param {string} clause
 */
export const sentence = (clause) =>
  `${clause.replace(/^(query|body)[:.] ?/, "").replace(/^(the|this|these|no|a|add|send|something)(?= )/, capitalised)}.`;

/** @param {string} word */
export const capitalised = (word) => word.charAt(0).toUpperCase() + word.slice(1);
