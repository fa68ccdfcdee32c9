// Diffs side by side.

import { diffs, unpack } from "./data.js";
import { button, html, paged } from "./elements.js";
import { wordsOf } from "./highlight.js";
import { counted } from "./wording.js";

/** @typedef {import("./highlight.js").Word} Word */
/** @typedef {{ number: number, words: Word[] }} Line */
/** @typedef {{ base?: Line, head?: Line, isEdit?: boolean, note?: string, folded?: Row[] }} Row */

const CONTEXT = 3;
const ROWS_AT_ONCE = 400;
const LARGEST_MATCHING = 40_000;

/**
 * The pairs of places, rising on both sides, whose scores have the largest sum. None where that takes too long.
 * @template Item
 * @param {Item[]} left
 * @param {Item[]} right
 * @param {(a: Item, b: Item) => number} score
 */
function bestMatching(left, right, score) {
  /** @type {[number, number][]} */
  const pairs = [];
  if (left.length * right.length > LARGEST_MATCHING) return pairs;
  const best = Array.from({ length: left.length + 1 }, () => new Float64Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      best[i][j] = Math.max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + score(left[i], right[j]));
    }
  }
  for (let i = 0, j = 0; best[i][j] > 0;) {
    const gain = score(left[i], right[j]);
    if (gain > 0 && best[i][j] === best[i + 1][j + 1] + gain) pairs.push([i++, j++]);
    else if (best[i][j] === best[i + 1][j]) i++;
    else j++;
  }
  return pairs;
}

/** Puts each removed line beside the added one that it most resembles. @param {Line[]} removed @param {Line[]} added */
function editRows(removed, added) {
  const vocabulary = (/** @type {Line} */ line) => new Set(line.words.map(({ text }) => text.trim()).filter(Boolean));
  const anchors = bestMatching(removed.map(vocabulary), added.map(vocabulary), (a, b) => {
    let shared = 0;
    for (const word of a) shared += Number(b.has(word));
    return Math.max(shared / Math.max(a.size, b.size, 1) - 0.5, 0);
  });
  /** @type {Row[]} */
  const rows = [];
  let [i, j] = [0, 0];
  for (const [base, head] of [...anchors, [removed.length, added.length]]) {
    while (i < base || j < head) {
      rows.push({ base: i < base ? removed[i++] : undefined, head: j < head ? added[j++] : undefined, isEdit: true });
    }
    if (i < removed.length) rows.push({ base: removed[i++], head: added[j++], isEdit: true });
  }
  return rows;
}

/** @param {string} hunks @param {string} language */
function rowsOf(hunks, language) {
  /** @type {Row[]} */
  const rows = [];
  /** @type {[Line[], Line[]]} */
  const [removed, added] = [[], []];
  let [base, head] = [0, 0];
  for (const text of `${hunks}\n`.split("\n")) {
    const words = wordsOf(text.slice(1), language);
    if (text[0] === "-") removed.push({ number: base++, words });
    else if (text[0] === "+") added.push({ number: head++, words });
    else if (removed.length + added.length > 0) rows.push(...editRows(removed.splice(0), added.splice(0)));

    const start = text.match(/^@@ -(\d+),\d+ \+(\d+)/);
    if (start) [base, head] = [Number(start[1]), Number(start[2])];
    if (start && rows.length > 0) rows.push({ note: "⋯" });
    if (text[0] === " ") rows.push({ base: { number: base++, words }, head: { number: head++, words } });
    if (text[0] === ".") rows.push({ note: `${text} in changes.diff, or from the command of this case` });
  }
  return rows;
}

/** @param {Row[]} rows */
function withFolds(rows) {
  /** @type {Row[]} */
  const shown = [];
  rows.forEach((row, i) => {
    const isNear = rows.slice(Math.max(i - CONTEXT, 0), i + CONTEXT + 1).some(({ isEdit }) => isEdit);
    const fold = shown.at(-1)?.folded;
    if (isNear || row.note?.startsWith(".")) shown.push(row);
    else if (fold) fold.push(row);
    else shown.push({ folded: [row] });
  });
  return shown.flatMap((row) => row.folded?.length === 1 ? row.folded : [row]);
}

/** @param {Line | undefined} line @param {string} edit @param {Set<number> | undefined} kept The unchanged words. */
function cellsOf(line, edit, kept) {
  if (!line) return [html("td", "number void"), html("td", "void")];
  const words = line.words.map(({ text, kind }, i) =>
    kept && !kept.has(i) && (i > 0 || text.trim()) ? html("mark", "", text) : kind ? html("span", kind, text) : text
  );
  return [html("td", `number ${edit}`, String(line.number)), html("td", `code ${edit}`, words)];
}

/** @param {Row} row @returns {HTMLElement} */
function diffRow({ base, head, isEdit, note, folded }) {
  if (folded) {
    const unfold = button(`⋯ ${counted(folded.filter((row) => row.base).length, "unchanged line")}`, () => {
      /** @type {HTMLElement | null} */ (unfold.closest("table"))?.focus({ preventScroll: true });
      unfold.closest("tr")?.replaceWith(...folded.map(diffRow));
    });
    return html("tr", "fold", html("td", { colspan: 4 }, unfold));
  }
  if (note) return html("tr", "fold", html("td", { colspan: 4 }, note));
  const same = isEdit && base && head ? bestMatching(base.words, head.words, (a, b) => a.text === b.text ? 1 : 0) : [];
  // Where little is the same, marks would be noise.
  const isAlike = 2 * same.length >= Math.min(base?.words.length ?? Infinity, head?.words.length ?? Infinity);
  const kept = (/** @type {number} */ side) => isEdit && isAlike ? new Set(same.map((pair) => pair[side])) : undefined;
  return html("tr", "", cellsOf(base, isEdit ? "lost" : "", kept(0)), cellsOf(head, isEdit ? "gained" : "", kept(1)));
}

/** @param {import("./data.js").View} view */
async function diffTable([language, place]) {
  const diff = await unpack(diffs, place);
  if (!diff) return [html("p", "note", "The page had no room for this diff. Compare this case alone to see it.")];
  if (!diff.hunks) return [html("p", "note", `${language}: no difference, other than in names, comments or layout.`)];
  const body = html("tbody");
  const more = paged(body, withFolds(rowsOf(diff.hunks, language)), ROWS_AT_ONCE, diffRow);
  const renamed = diff.renamed > 0 ? `, with ${counted(diff.renamed, "name")} aligned to the head's` : "";
  const heading = html("tr", "", ["", `base${renamed}`, "", "head"].map((text) => html("th", "", text)));
  return [html("table", { class: "diff", tabindex: -1 }, html("thead", "", heading), body), more];
}

// A reader who chose PTX for one kernel wants it for the next.
let chosenView = "";

/** A diff for each view, behind tabs. @param {import("./data.js").View[]} views */
export function diffViews(views) {
  if (views.length === 0) return null;
  const panel = html("div");
  const show = async (/** @type {number} */ place) => {
    tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", String(i === place)));
    const content = await diffTable(views[place]);
    if (tabs[place].getAttribute("aria-pressed") === "true") panel.replaceChildren(...content);
  };
  const tabs = views.map(([title], place) =>
    button(title, () => {
      chosenView = title;
      show(place);
    })
  );
  show(Math.max(views.findIndex(([title]) => title === chosenView), 0));
  return html("div", "views", html("div", { class: "tabs", role: "group", "aria-label": "Diff" }, tabs), panel);
}
