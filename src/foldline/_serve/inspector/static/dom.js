// The only way that anything reaches the page: strings become text nodes, never markup.

function build(element, classes, parts) {
  element.classList.add(...classes);
  if (parts[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(parts.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "style") Object.assign(element.style, value);
      else if (value != null && value !== false) element.setAttribute(name, value);
    }
  }
  return fill(element, parts);
}

/** Replace an element's children. Nested lists are flattened, and false and null left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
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
