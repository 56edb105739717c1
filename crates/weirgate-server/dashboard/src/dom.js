// Builds the page from nodes and text alone, so that no name can become markup.

/** @typedef {string | Node} Content */

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [type]
 * @returns {T}
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (found);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {Content[]} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/**
 * Replaces what `parent` holds, unless it is the same: a screen reader would announce it again, and a selection or an
 * open menu would be lost.
 * @param {Element} parent
 * @param {Content[]} children
 */
export function show(parent, ...children) {
  const fresh = parent.cloneNode(false);
  /** @type {Element} */ (fresh).append(...children);
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}

/**
 * Fills a table's body. A row that stays keeps its nodes, and so the keyboard's focus.
 * @param {HTMLElement} body
 * @param {{key: string, cells: Content[][]}[]} rows
 * @param {string} whenEmpty
 */
export function showRows(body, rows, whenEmpty) {
  const headings = [...(body.parentElement?.querySelectorAll('th') ?? [])];
  if (rows.length === 0) {
    const cell = Object.assign(element('td', 'muted', whenEmpty), { colSpan: headings.length });
    return show(body, element('tr', '', cell));
  }
  const focused = document.activeElement;
  const known = new Map([...body.querySelectorAll('tr')].map((row) => [row.dataset.key, row]));
  rows.forEach(({ key, cells }, place) => {
    const row =
      known.get(key) ?? element('tr', '', ...cells.map((_, column) => element('td', headings[column]?.className ?? '')));
    row.dataset.key = key;
    cells.forEach((content, column) => show(row.children[column], ...content));
    if (body.children[place] !== row) body.insertBefore(row, body.children[place] ?? null);
  });
  while (body.children.length > rows.length) body.lastElementChild?.remove();
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * Sets a menu's choices, and keeps the one chosen if it is still there.
 * @param {HTMLSelectElement} menu
 * @param {[value: string, text: string][]} choices
 */
export function showChoices(menu, choices) {
  const chosen = menu.value;
  if (choices.length === menu.length && choices.every(([value], place) => menu.options[place].value === value)) return;
  menu.replaceChildren(...choices.map(([value, text]) => new Option(text, value, false, value === chosen)));
}
