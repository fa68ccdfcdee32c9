// Numbers and changes as text.

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ratio */
export function percent(ratio) {
  return `${ratio < 1 ? "−" : "+"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** "1.5k", "32M", "4G" @param {number} number */
export function compact(number) {
  return COMPACT.format(number).replace("K", "k").replace("B", "G");
}

/** @param {import("./data.js").Case} one */
export function timesText({ base_us, head_us }) {
  if (base_us === undefined || head_us === undefined) return "";
  const least = Math.min(base_us, head_us);
  const power = Math.min(Math.max(Math.floor(Math.log10(least) / 3), -1), 2);
  const scaled = (/** @type {number} */ us) => Number((us / 1000 ** power).toPrecision(3));
  return `${scaled(base_us)} → ${scaled(head_us)} ${["ns", "µs", "ms", "s"][power + 1]}`;
}

/** Without the settings that Google Benchmark appends. @param {string} name */
export function shortName(name) {
  return name.replace(/\/(manual|real)_time$/, "");
}

/** For Kerf's own sentences, never for code or logs. @param {string} text */
export function withArrows(text) {
  return text.replaceAll(" -> ", " → ");
}
