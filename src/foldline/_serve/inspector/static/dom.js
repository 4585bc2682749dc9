// The only way that anything reaches the page: strings become text nodes, never markup.

// Browsers wrap a run of text in quadratic time, so a long one is cut up, at a line's end if it can be.
const LONG = 2000, CHUNK = /[^]{1,1000}$|[^]{0,1000}\n|[^]{1,1000}/gu;

const handlers = new WeakMap();

function build(element, classes, parts) {
  if (classes.length) element.classList.add(...classes);
  if (parts[0]?.constructor === Object) {
    const attributes = Object.entries(parts.shift());
    for (const [name, value] of attributes) {
      if (name.startsWith("on")) element[name] = value;
      else if (name === "style") Object.assign(element.style, value);
      else if (value != null && value !== false) element.setAttribute(name, value);
    }
    handlers.set(element, attributes.map(([name]) => name).filter((name) => name.startsWith("on")));
  }
  return fill(element, parts);
}

/** The two ends stay plain text, so that they share their lines with a neighbour such as a mark. */
const chunks = (text) => text.match(CHUNK).map((each, i, all) => (i && i < all.length - 1 ? h("span.chunk", each) : each));

/** Replace an element's children. Nested lists are flattened, and false and null left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string" && child.length > LONG) element.append(...chunks(child));
    else if (child != null && child !== false) element.append(child);
  }
  return element;
}

/** `h("a.row", {href}, "text", child)`; the attributes are optional. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/**
 * As `fill`, but the nodes that are already there are kept and corrected, so that they keep their
 * focus, scrolling and selection. An element whose handlers refer to its own nodes must be marked
 * `data-whole`, and is replaced.
 */
export const update = (element, ...children) => patchChildren(element, h("div", children));

function kind(node) {
  if (node.nodeType === Node.TEXT_NODE) return "";
  const keyed = (node.tagName === "TR" && node.querySelector("[data-row]")) || node;
  return `${node.tagName} ${keyed.dataset.key ?? keyed.getAttribute("href") ?? node.classList[0]}`;
}

function patchChildren(element, wanted) {
  const spare = Map.groupBy(element.childNodes, kind);
  const children = [...wanted.childNodes].map((node) => {
    const old = !node.dataset?.whole && spare.get(kind(node))?.shift();
    return old ? patch(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = element.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else element.insertBefore(child, next);
  }
}

function patch(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) return old.data === wanted.data ? old : Object.assign(old, { data: wanted.data });
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy refuses `style` as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of [...handlers.get(old) ?? [], ...handlers.get(wanted) ?? []]) old[name] = wanted[name];
  handlers.set(old, handlers.get(wanted));
  patchChildren(old, wanted);
  return old;
}
