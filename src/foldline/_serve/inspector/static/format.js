// Figures as words.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const second = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

export const number = (n) => whole.format(n);
export const short = (n) => compact.format(Math.round(n)).replace("K", "k");
export const percent = (share) => (share == null ? "–" : `${Math.round(share * 100)}%`);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const date = (time) => day.format(time * 1000);
export const clock = (time) => second.format(time * 1000);
export const about = (text, measured) => (measured ? text : `≈\u202f${text}`);

/** The terminal rounds alike, in `terminal.py`. */
export function dollars(amount) {
  const digits = amount >= 1000 ? 0 : amount >= 1 || !amount ? 2 : 4;
  return `$${amount.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

export const units = (amount) => `${short(amount)}\u00a0units`;

/** A call's cost, which is stored in units beside the price of a million of them. */
export const cost = (amount, price) => (price ? dollars((amount * price) / 1e6) : units(amount));

/** One of a total's bills: "", "_own" or "_without". */
export const bill = (totals, part = "") =>
  totals.in_dollars ? dollars(totals[`dollars${part}`]) : units(totals[`bill${part}`]);

export function span(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${Math.round(seconds)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  if (seconds < -60 || seconds > 604_800) return date(time);
  return seconds < 60 ? "just now" : `${span(seconds)} ago`;
}
