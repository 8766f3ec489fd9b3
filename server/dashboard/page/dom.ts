type Attributes = Record<string, string | number | boolean>;
type Child = Node | string | false;

function fill(element: Element, attributes: Attributes, children: Child[]): Element {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== false));
  return element;
}

/** A string child always becomes a text node. Nothing in the page parses markup. */
export const h = (tag: string, attributes: Attributes = {}, ...children: Child[]): Element =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag: string, attributes: Attributes = {}, ...children: Child[]): Element =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const soft = (text: string, tag = 'div'): Element => h(tag, { class: 'soft' }, text);
export const empty = (text: string): Element => h('p', { class: 'empty' }, text);

/** A button that sets one of the page's choices, or clears it when it is already so. */
export const choice = (key: string, value: string, label: string, pressed: boolean): Element =>
  h('button', { 'data-key': key, 'data-value': pressed ? '' : value, 'aria-pressed': pressed }, label);

export const cells = (...contents: Child[][]): Element[] => contents.map((content) => h('td', {}, ...content));

export function table(headings: string[], rows: Element[]): Element {
  const head = h('tr', {}, ...headings.map((text) => h('th', {}, text)));
  return h('table', {}, h('thead', {}, head), h('tbody', {}, ...rows));
}

/** Changes only what differs, so that an update keeps the focus, the selected text and the scroll position. */
function patch(parent: Element, wanted: Node[]): void {
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Element && node instanceof Element && old.tagName === node.tagName) {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      patch(old, [...node.childNodes]);
    } else old.replaceWith(node);
  });
  for (const extra of present.slice(wanted.length)) extra.remove();
}

export function show(id: string, ...children: Child[]): void {
  const target = document.getElementById(id);
  if (target) patch(target, [...h('div', {}, ...children).childNodes]);
}
