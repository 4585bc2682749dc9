// A brief: its parts with their tokens, and its text, in which each handle can be followed.

import { h } from "./dom.js";
import * as as from "./format.js";
import { showOriginal } from "./parts.js";

const HANDLE = /(\bm\d{1,9}(?:\.\d+|-m\d{1,9})?\b)/;

export function goToBrief() {
  document.querySelector(".parts").closest(".half").scrollIntoView();
  document.querySelector(".parts button").focus({ preventScroll: true });
}

function goToPart(index) {
  const pane = document.querySelector(".brief-text"), part = pane.children[index];
  pane.scrollBy(0, part.getBoundingClientRect().top - pane.getBoundingClientRect().top);
  part.focus({ preventScroll: true });
}

export function brief({ parts, tokens, line }, selection) {
  const selected = Number(selection.handle?.slice(1));
  /** A span opens its originals. In a label it says what a summary stands for. */
  const button = (handle, inLabel) => {
    const [first, last] = handle.match(/(?<=m)\d+/g).map(Number);
    if (first > line) return handle;
    const chosen = last ? inLabel && first <= selected && selected <= last : first === selected;
    const [title, onclick] = last
      ? ["Show the originals", () => showOriginal(selection.point, handle)]
      : ["Show its life", () => selection.choose(`m${first}`)];
    return h("button.handle", { title, onclick, "data-key": handle, "aria-current": chosen, "data-reveal": chosen && (last ? "span" : "own") }, handle);
  };
  const linked = (text, inLabel = false) => text.split(HANDLE).map((part, i) => (i % 2 ? button(part, inLabel) : part));
  // The one handle in a paragraph of the preamble is an example.
  const prose = (text) => text.trim().split("\n").map((each) =>
    (each.startsWith("#") ? h("h3", linked(each.replace(/^#+ /, ""))) : h("p", text.startsWith("# Brief") ? each : linked(each))));
  const piece = ({ label, text }) =>
    (label === null ? prose(text) : h("div.quote", h("div.label", linked(label, true)), h("pre", linked(text))));

  const text = h("div.scroll.brief-text", { tabindex: 0, "data-scroll": "brief", "data-key": "brief" },
    parts.map((part) => h("section", { tabindex: -1, "aria-label": part.name }, part.pieces.map(piece))));
  // A message's own words say more than the summary of a span around it.
  if (text.querySelector('[data-reveal="own"]')) {
    for (const each of text.querySelectorAll('[data-reveal="span"]')) each.removeAttribute("data-reveal");
  }
  return h("div.half",
    h("div.head", h("b", "The brief"), h("span.dim", `${as.number(tokens)} tokens`)),
    h("nav.parts", { "aria-label": "The brief's parts, with their tokens" }, parts.map((part, i) =>
      h("button", { onclick: () => goToPart(i), "data-key": `part ${part.name}`, title: part.name },
        h("span.clip", part.name), h("span.dim", as.number(part.tokens)),
        h("span.ribbon", h("i.brief", { style: { width: `${(100 * part.tokens) / tokens}%` } }))))),
    text);
}
