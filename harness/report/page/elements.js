// Everything on the page is made here, from text nodes and attributes. No data is ever parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function filled(element, attributes, children) {
  for (const name in attributes) element.setAttribute(name, String(attributes[name]));
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes A string is the class.
 * @param {...(Child | Child[])} children
 */
export function html(tag, attributes = {}, ...children) {
  if (typeof attributes === "string") attributes = attributes ? { class: attributes } : {};
  return filled(document.createElement(tag), attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} label @param {(button: HTMLButtonElement) => void} action */
export function button(label, action) {
  const element = html("button", { type: "button" }, label);
  element.addEventListener("click", () => action(element));
  return element;
}

/** @param {string} title @param {...(Child | Child[])} children */
export function card(title, ...children) {
  return html("section", "card", html("h2", "", title), ...children);
}

/** @param {string} word A status or a performance. */
export function badge(word) {
  return html("span", `badge ${word}`, word);
}

/** @param {string[]} headings @param {...HTMLElement} bodies */
export function table(headings, ...bodies) {
  return html("table", "", html("thead", "", html("tr", "", headings.map((text) => html("th", "", text)))), bodies);
}

/**
 * Fills `parent` a page at a time, and returns the button for the next page. That keeps long lists quick.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {number} size
 * @param {(item: Item, place: number) => Element} render
 */
export function paged(parent, items, size, render) {
  let shown = 0;
  const showMore = () => {
    const page = items.slice(shown, shown + size).map((item, i) => render(item, shown + i));
    parent.append(...page);
    shown += page.length;
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    more.hidden = shown === items.length;
    return page[0];
  };
  const more = button(
    "",
    () => /** @type {HTMLElement | null} */ (showMore().querySelector("a, summary, svg"))?.focus(),
  );
  more.className = "more";
  showMore();
  return more;
}
