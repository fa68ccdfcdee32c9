// For each family of cases, the head's time over the base's against the size.

import { ratioText } from "./case_list.js";
import { card, html, paged, svg } from "./elements.js";
import { address, caseRoute } from "./route.js";
import { compact, counted, percent, shortName } from "./wording.js";

/** @typedef {import("./data.js").Case} Case */

const FAMILIES_AT_ONCE = 24;
const FRAME = { width: 400, height: 220, left: 44, right: 384, top: 10, bottom: 182 };
// Shapes tell what colours tell, for those who cannot tell the colours apart.
/** @type {Record<string, string>} */
const MARKS = { regressed: "m0,-5l5,8h-10z", improved: "m0,5l5,-8h-10z", same: "m-3,0a3,3 0 1 0 0,-.1z" };

/** "layer_norm" for "layer_norm/f16/M=8", "Softmax" for "Softmax.Masked". @param {Case} one */
function familyOf({ name }) {
  return name.match(/^.*?(?=::)|^[^/.]+/)?.[0] ?? name;
}

/** The product of the arguments, as in "sum/64/1024" or "sum/M=64/N=1024". @param {Case} one */
function sizeInName({ name }) {
  const sizes = [...name.matchAll(/\/(?!repeats:|iterations:|threads:|min_)(?:\w+[=:])?(\d+)(?=\/|$)/g)];
  return sizes.length > 0 ? sizes.reduce((product, [, size]) => product * Number(size), 1) : 0;
}

/** The first that all cases of a family have. @type {[string, (one: Case) => number][]} */
const SIZES = [
  ["bytes read and written", (one) => one.bytes ?? 0],
  ["product of the sizes in the name", sizeInName],
  ["time at the base, in µs", (one) => one.base_us ?? 0],
];

/** A logarithmic scale. @param {number} low @param {number} high @param {number} from @param {number} to */
function logScale(low, high, from, to) {
  return (/** @type {number} */ value) => from + (to - from) * Math.log(value / low) / Math.log(high / low);
}

/** @param {number[]} sizes Sorted. @param {number[]} ratios @param {string} label */
function axes(sizes, ratios, label) {
  const [first, last] = [Math.floor(Math.log10(sizes[0] / 1.1)), Math.ceil(Math.log10(sizes[sizes.length - 1] * 1.1))];
  const x = logScale(10 ** first, 10 ** last, FRAME.left, FRAME.right);
  const reach = ratios.reduce((most, ratio) => Math.max(most, ratio, 1 / ratio), 1);
  const step = [1.02, 1.05, 1.1, 1.25, 1.5, 2].find((one) => one ** 2 > reach) ?? 2 ** Math.ceil(Math.log2(reach) / 2);
  const y = logScale(step ** -2, step ** 2, FRAME.bottom, FRAME.top);
  const parts = [svg("text", { x: (FRAME.left + FRAME.right) / 2, y: FRAME.height - 4 }, label)];
  for (let power = first; power <= last; power += Math.ceil((last - first) / 8)) {
    parts.push(
      svg("path", { class: "rule", d: `M${x(10 ** power)},${FRAME.top}V${FRAME.bottom}` }),
      svg("text", { x: x(10 ** power), y: FRAME.bottom + 16 }, compact(10 ** power)),
    );
  }
  for (const ratio of [-2, -1, 0, 1, 2].map((power) => step ** power)) {
    parts.push(
      svg("path", { class: ratio === 1 ? "rule level" : "rule", d: `M${FRAME.left},${y(ratio)}H${FRAME.right}` }),
      svg(
        "text",
        { class: "tick", x: FRAME.left - 6, y: y(ratio) + 4 },
        `${Number(ratio.toFixed(2)) || ratio.toPrecision(1)}×`,
      ),
    );
  }
  return { x, y, parts };
}

/** @param {string} family @param {Case[]} members @param {import("./route.js").Route} route */
function familyPlot(family, members, route) {
  const [label, sizeOf] = SIZES.find(([, size]) => members.every((one) => size(one) > 0)) ?? SIZES[2];
  members.sort((a, b) => sizeOf(a) - sizeOf(b));
  const ratios = members.map(({ ratio }) => ratio ?? 1);
  const { x, y, parts } = axes(members.map(sizeOf), ratios, label);
  const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  const caption = html(
    "p",
    { class: "caption faint", "aria-live": "polite" },
    `${counted(members.length, "case")}, geometric mean ${percent(mean)}`,
  );

  let chosen = -1;
  const open = () => location.hash = address(caseRoute(members[chosen], route));
  const choose = (/** @type {number} */ place) => {
    points[chosen]?.classList.remove("chosen");
    chosen = Math.min(Math.max(place, 0), members.length - 1);
    points[chosen].classList.add("chosen");
    caption.replaceChildren(
      ratioText(members[chosen]) ?? "",
      ` ${shortName(members[chosen].name)} ${members[chosen].device}`,
    );
  };
  const points = members.map((one, place) => {
    const d = `M${x(sizeOf(one)).toFixed(1)},${y(ratios[place]).toFixed(1)}${MARKS[one.performance] ?? MARKS.same}`;
    const point = svg("path", { class: `point ${one.performance}`, d });
    point.addEventListener("pointerenter", () => choose(place));
    point.addEventListener("click", open);
    return point;
  });
  const description = `Time ratio against size for ${family}. The arrow keys choose a case, and Enter opens it.`;
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${FRAME.width} ${FRAME.height}`, tabindex: 0, role: "img", "aria-label": description },
    parts,
    points,
  );
  /** @type {SVGElement} */ (plot).addEventListener("keydown", ({ key }) => {
    if (key === "ArrowRight" || key === "ArrowLeft") choose(chosen + (key === "ArrowRight" ? 1 : -1));
    if (key === "Enter" && chosen >= 0) open();
  });
  return card(family, plot, caption);
}

/** @param {Case[]} selected The worst first, and so are their families. @param {import("./route.js").Route} route */
export function plots(selected, route) {
  // Estimates and measurements are never mixed.
  const families = [
    ...Map.groupBy(selected.filter(({ ratio }) => ratio), (one) => `${familyOf(one)} (${one.time_source})`),
  ];
  if (families.length === 0) return html("p", "note", "None of these cases has a time on both sides.");
  const grid = html("div", "plots");
  const more = paged(grid, families, FAMILIES_AT_ONCE, ([family, members]) => familyPlot(family, members, route));
  const key = [
    "The head's time over the base's: ",
    html("span", "regressed", "▲ regressed"),
    " ",
    html("span", "improved", "▼ improved"),
    " ● the same or undecided",
  ];
  return html("div", "stack", html("p", "faint", key), grid, more);
}
