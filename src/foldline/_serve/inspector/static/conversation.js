// One conversation: its chart, then its calls, blocks and relatives.

import { whole } from "./address.js";
import { get } from "./api.js";
import { chart, heights } from "./chart.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import {
  card, chip, clientBroke, conversationTable, events, link, missReason, more, pressable, rowLink, table, tiles, titleOf,
} from "./parts.js";

const PAGE = 25;
// Past this, the views would be a sliver under the history.
const TOWERING = 6;

const FILTERS = {
  All: () => true,
  Folds: (call) => call.fold,
  Recalls: (call) => call.kind === "recall",
  "Cache breaks": clientBroke,
  Failures: (call) => call.error,
};

export async function conversation(query, state, redraw) {
  const { id } = query;
  const data = await get("conversation", { id });
  const href = (n) => link("call", { id, n });
  const facts = [data.agent, data.model, as.count(data.messages, "message"), as.date(data.started)];
  const body = [
    h("header.title",
      h("h1", h("bdi", titleOf(data))),
      h("div.sub", h("code", id), facts.filter(Boolean).map((fact) => h("span", fact)),
        data.above && h("span", `${data.relation} of `, h("a", { href: link("conversation", { id: data.parent }) }, data.parent)),
        h("a", { href: link("search", { id }) }, "Search in it"))),
    tiles(data.totals),
    data.calls.length > 0 && [tokens(data, query, state, redraw, href), breaks(data, href), calls(data, query, redraw, href)],
    data.blocks.length > 1 && blocks(data.blocks, query, redraw, href),
    data.below.length > 0 && card("Forks and subagents", null, conversationTable(data.below)),
    data.idle.length > 0 && idle(data.idle),
  ];
  const follow = (m) => link("call", { id, n: data.calls.length, m });
  return { title: titleOf(data), live: true, up: "#/", follow, body };
}

function tokens({ calls, blocks }, query, state, redraw, href) {
  const most = heights(calls);
  const scale = Object.hasOwn(most, query.scale) ? query.scale : most.history > TOWERING * most.view ? "view" : "history";
  const choices = most.history > 1.5 * most.view && h("div.choice", { role: "group", "aria-label": "Scale" },
    ["history", "view"].map((name) => pressable(name === scale, `Fit ${name}`, () => redraw({ scale: name }))));
  return card("Tokens per call", choices, chart({ calls, blocks, most: most[scale], state, href }));
}

function breaks({ calls }, href) {
  const last = calls.findLastIndex(clientBroke);
  return last >= 0 && h("p.notice.bad",
    h("b", `The client broke the cache at ${as.count(calls.filter(clientBroke).length, "call")}. `),
    "The latest was ", h("a", { href: href(last + 1) }, `call ${as.number(last + 1)}`), ". ", missReason(calls[last].broke));
}

function calls({ calls }, query, redraw, href) {
  const filter = Object.hasOwn(FILTERS, query.filter) ? query.filter : "All";
  const chosen = calls.map((call, i) => [call, i + 1]).filter(([call]) => FILTERS[filter](call)).reverse();
  // The list runs back to a fixed call, so that new calls push no row off its end.
  const oldestOf = (rows) => chosen[rows - 1]?.[1] ?? 1;
  const from = (query.from = whole(query.from, oldestOf(PAGE))), limit = chosen.filter(([, n]) => n >= from).length;
  const offered = Object.keys(FILTERS).filter((name) => calls.some(FILTERS[name]));
  const columns = [
    ["Call"], ["Time", "spare"], ["What happened", "wide"], ["History", "figure optional"], ["View", "figure"],
    ["Cached", "figure optional"], ["With", "figure optional"], ["Alone", "figure spare"],
  ];
  return card("Calls",
    offered.length > 1 && h("div.choice", { role: "group", "aria-label": "Which calls" },
      offered.map((name) => pressable(name === filter, name, () => redraw({ filter: name, from: null })))),
    table(columns, chosen.slice(0, limit).map(([call, n]) => [
      rowLink(href(n), as.number(n)),
      h("span.dim", { title: as.date(call.time) }, as.clock(call.time)),
      h("div.news", events(call), h("bdi.clip.dim", call.error?.message ?? call.news)),
      h("span.dim", call.plain_prompt ? as.about(as.number(call.plain_prompt)) : "–"),
      call.prompt ? as.about(as.number(call.prompt), call.measured) : "–",
      call.error ? "–" : as.about(as.percent(call.cached / (call.prompt || 1)), call.measured),
      call.error ? "–" : as.about(as.cost(call.cost, call.price), call.measured),
      h("span.dim", call.alone_prompt ? as.about(as.cost(call.alone_cost, call.price)) : "–"),
    ])),
    chosen.length > limit && more(`Show earlier calls (${as.number(chosen.length - limit)})`, () => redraw({ from: oldestOf(limit + 4 * PAGE) })));
}

function blocks(all, { blocks }, redraw, href) {
  const rows = (blocks ? all : all.slice(0, PAGE)).map(({ title, handles, call }) => [
    h("div.clip", rowLink(href(call || 1), h("bdi", title || "(no words)"))), h("code", handles), call ? as.number(call) : "–",
  ]);
  return card("Topic blocks", null,
    table([["Opens with", "wide"], ["Messages", "optional"], ["From call", "figure"]], rows),
    rows.length < all.length && more(`Show all ${as.number(all.length)} blocks`, () => redraw({ blocks: "all" })));
}

function idle(all) {
  const columns = [["Work"], ["Model", "wide"], ["Time", "spare"], ["Took", "figure optional"], ["In", "figure optional"], ["Out", "figure optional"], ["Cost", "figure"]];
  const latest = all.slice(-4 * PAGE).reverse();
  return card("Idle calls", h("span.dim", `${latest.length < all.length ? `The last ${latest.length}; all are c` : "C"}ounted in the bill`),
    table(columns, latest.map((call) => [
      chip("summarised", call.kind), h("div.clip", call.model), h("span.dim", as.clock(call.time)), as.span(call.seconds),
      ...[as.number(call.prompt), as.number(call.output), as.cost(call.cost, call.price)].map((text) => as.about(text, call.measured)),
    ])));
}
