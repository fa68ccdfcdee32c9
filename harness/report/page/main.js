// Shows the view that the address names, and handles the keys.

import { caseTable, filtered } from "./case_list.js";
import { caseView } from "./case_view.js";
import { report } from "./data.js";
import { html } from "./elements.js";
import { answer, coverage, overview } from "./overview.js";
import { plots } from "./plots.js";
import { address, currentRoute, link } from "./route.js";

/** @type {Map<string, (route: import("./route.js").Route) => import("./elements.js").Child[]>} */
const VIEWS = new Map();
VIEWS.set("overview", overview);
VIEWS.set("cases", (route) => filtered(route, (selected) => html("div", "card", caseTable(selected, route))));
VIEWS.set("plots", (route) => filtered(route, plots));
VIEWS.set("coverage", coverage);

/** @param {string} selector */
const findAll = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
const [main] = findAll("main");

/** @param {string} view The filters stay. */
function goTo(view) {
  location.hash = address({ ...currentRoute(), view, case: "" });
}

let lastCase = "";

async function showRoute() {
  const route = currentRoute();
  const view = VIEWS.has(route.view) ? route.view : "overview";
  const one = route.case ? report.cases[Number(route.case)] : undefined;
  const content = one ? await caseView(one, route) : VIEWS.get(view)?.(route);
  if (currentRoute().case !== route.case) return; // The reader has moved on.
  main.replaceChildren(html("div", "stack", content));
  for (const tab of findAll("header a")) tab.ariaCurrent = tab.textContent === view ? "page" : null;
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  // Back in the list, the keys go on from the case that was open.
  if (!one) {
    findAll(".name a").find((row) => lastCase && row.getAttribute("href")?.endsWith(`case=${lastCase}`))?.focus();
  }
  lastCase = route.case ?? "";
}

/** @param {1 | -1} direction */
function stepThrough(direction) {
  if (currentRoute().case) return findAll(direction > 0 ? "[rel=next]" : "[rel=prev]")[0]?.click();
  const stops = findAll("main .name a, main summary, main svg, .cases > .more:not([hidden])");
  stops[Math.max(stops.findIndex((stop) => stop === document.activeElement) + direction, 0)]?.focus();
}

async function focusSearch() {
  if (findAll("input").length === 0) {
    history.pushState(null, "", address({ ...currentRoute(), view: "cases", case: "" }));
    await showRoute();
  }
  findAll("input")[0].focus();
}

function nextDiffView() {
  for (const tab of findAll(".tabs [aria-pressed=true]")) {
    /** @type {HTMLElement} */ (tab.nextElementSibling ?? tab.parentElement?.firstElementChild).click();
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  ...Object.fromEntries([...VIEWS.keys()].map((view, i) => [i + 1, () => goTo(view)])),
  "/": focusSearch,
  j: () => stepThrough(1),
  k: () => stepThrough(-1),
  v: nextDiffView,
  t: switchTheme,
  Escape: () => findAll("[rel=up]")[0]?.click(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  const leavesSearch = event.target instanceof HTMLInputElement && (event.key === "Escape" || event.key === "Enter");
  const action = leavesSearch ? () => main.focus() : isTyping ? undefined : KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

findAll("header nav")[0].append(...[...VIEWS.keys()].map((view) => {
  const tab = link({ view }, view);
  tab.addEventListener("click", (event) => {
    event.preventDefault();
    goTo(view);
  });
  return tab;
}));
findAll("#theme")[0].addEventListener("click", switchTheme);
addEventListener("hashchange", showRoute);
document.title = `Kerf: ${answer()[1]}`;
showRoute();
