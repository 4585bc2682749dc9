// Search, in every conversation or in one.

import { whole } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import { card, empty, link, marked, more, showOriginal, titleOf } from "./parts.js";

export async function search({ q = "", id = "", pages }, state, redraw) {
  const page = { title: "Search", up: id ? link("conversation", { id }) : "#/", searching: true };
  if (!q) return { ...page, body: empty("Search", `Type words, or a "quoted phrase", to find in ${id ? "this" : "any"} conversation.`) };
  const fetched = (state.pages ??= []), wanted = whole(pages, 1);
  for (let i = 0; i < wanted && (!i || fetched[i - 1].next != null); i++) {
    fetched[i] ??= await get("search", { q, id, from: fetched[i - 1]?.next ?? 0 });
  }
  const found = fetched.at(-1), results = fetched.flatMap((each) => each.results);
  const body = [
    h("header.title", h("h1", "Search for ", h("bdi", `“${q}”`)),
      id && h("div.sub", h("span", "in ", h("code", id)), h("a", { href: link("search", { q }) }, "Search everywhere"))),
    results.map((result) => card(h("a", { href: link("conversation", { id: result.id }) }, h("bdi", titleOf(result))),
      h("span.dim", as.ago(result.updated)),
      result.hits.map((each) => hit(result, each, q)),
      result.more && (id ? h("p.footnote", "These are the newest matches. Add a word to narrow them.")
        : h("a.more", { href: link("search", { q, id: result.id }) }, "More in this conversation")))),
    found.next != null
      ? more("Search older conversations", () => redraw({ pages: wanted + 1 }))
      : !results.length && empty("Nothing matches", "A message must hold every word."),
  ];
  return { ...page, body };
}

function hit({ id, point }, { call, handle, role, parts }, q) {
  const opens = call ? { href: link("call", { id, n: call, m: handle, q }) } : { onclick: () => showOriginal(point, handle, q) };
  return h(call ? "a.hit" : "button.hit", { "data-row": "", ...opens },
    h("span.handle", handle), h("span.role", role), h("bdi", marked(parts)));
}
