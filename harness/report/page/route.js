// The view, the filters and the open case live in the address, so that a link or the back button restores them.

import { cases } from "./data.js";
import { html } from "./elements.js";

/** @typedef {import("./data.js").Case} Case */
/** @typedef {Record<string, string>} Route */

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Route} route */
export function address(route) {
  return `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
}

/** @param {Route} route @param {...import("./elements.js").Child} children */
export function link(route, ...children) {
  return html("a", { href: address(route) }, ...children);
}

/** Keeps the filters, and the list to return to. @param {Case} one @param {Route} from */
export function caseRoute(one, from) {
  return { ...from, case: String(one.id) };
}

/** @param {Case} one */
function urgency(one) {
  if (one.status === "failed" || one.status === "unstable") return 4;
  if (one.performance === "regressed") return one.excuse ? 2 : 3;
  return one.status === "identical" || one.status === "equivalent" ? 0 : 1;
}

const BY_URGENCY = cases.toSorted((a, b) => urgency(b) - urgency(a) || (b.ratio ?? 1) - (a.ratio ?? 1));

/** The cases that pass the route's filters, the worst first. @param {Route} route */
export function selectedCases({ search = "", status, performance, device, suite, finding }) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const isFound = (/** @type {Case} */ one) => {
    const text = `${one.name} ${one.device} ${one.cause ?? ""} ${one.message ?? ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return BY_URGENCY.filter((one) =>
    (!status || one.status === status) && (!performance || one.performance === performance) &&
    (!device || one.device === device) && (!suite || one.suite === suite) &&
    (!finding || one.findings?.includes(Number(finding) - 1)) && (words.length === 0 || isFound(one))
  );
}
