// Search, in every conversation or in one.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import { card, empty, link, more, showOriginal, titleOf } from "./parts.js";

export async function search({ q = "", id = "" }, state, redraw) {
  const page = { title: "Search", up: id ? link("conversation", { id }) : "#/", searching: true };
  if (!q) return { ...page, body: empty("Search", `Type words, or a "quoted phrase", to find in ${id ? "this" : "any"} conversation.`) };
  const { from = 0 } = state;
  const found = await get("search", { q, id, from });
  // By where each starts, so that a double click adds it once.
  state.pages = { ...state.pages, [from]: found.results };
  const results = Object.values(state.pages).flat();
  const body = [
    h("header.title", h("h1", "Search for ", h("bdi", `“${q}”`)),
      id && h("div.sub", h("span", "in ", h("code", id)), h("a", { href: link("search", { q }) }, "Search everywhere"))),
    results.map((result) => card(h("a", { href: link("conversation", { id: result.id }) }, h("bdi", titleOf(result))),
      h("span.dim", as.ago(result.updated)),
      result.hits.map((each) => hit(result, each)),
      result.more && (id ? h("p.footnote", "These are the newest matches. Add a word to narrow them.")
        : h("a.more", { href: link("search", { q, id: result.id }) }, "More in this conversation")))),
    found.next != null
      ? more("Search older conversations", () => redraw({ from: found.next }))
      : !results.length && empty("Nothing matches", "A message must hold every word."),
  ];
  return { ...page, body };
}

function hit({ id, point }, { call, handle, role, parts }) {
  const opens = call ? { href: link("call", { id, n: call, open: handle }) } : { onclick: () => showOriginal(point, handle) };
  return h(call ? "a.hit" : "button.hit", { "data-row": "", ...opens },
    h("span.handle", handle), h("span.role", role), h("bdi", parts.map((part, i) => (i % 2 ? h("mark", part) : part))));
}
