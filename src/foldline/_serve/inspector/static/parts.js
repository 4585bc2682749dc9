// What several pages show.

import { address, link } from "./address.js";
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import * as as from "./format.js";

export { link };
export const titleOf = (conversation) => conversation.title || "(no opening words)";
export const chip = (kind, text = kind, title) => h(`span.chip.${kind}`, { title }, text);
export const FOLDED = ["quoted", "digested", "summarised", "hidden"];
export const empty = (title, ...text) => h("div.empty", h("h2", title), h("p", text));
/** Text in parts, of which every second is a match. */
export const marked = (parts) => parts.map((part, i) => (i % 2 ? h("mark", part) : part));
export const card = (title, aside, ...body) =>
  h("section.card", h("header", h("h2", title), aside), body);

/** Columns are [heading, class]. A row opens the first link in it, wherever it is clicked. */
export function table(columns, rows) {
  const open = (event) => {
    if (!event.target.closest("a, button") && getSelection().isCollapsed) {
      const opener = event.target.closest("tr")?.querySelector("[data-row]");
      opener?.focus({ preventScroll: true });
      opener?.click();
    }
  };
  const cells = (tag, row) => row.map((cell, i) => h(tag, { class: columns[i][1] }, cell));
  return h(
    "table",
    h("thead", h("tr", cells("th", columns.map(([heading]) => heading)))),
    h("tbody", { onclick: open }, rows.map((row) => h("tr", cells("td", row)))),
  );
}

export const rowLink = (href, ...text) => h("a", { href, "data-row": "" }, text);

export const more = (text, onclick) => h("button.more", { onclick, "data-key": text.replace(/[\d,]/g, "") }, text);

export function tile(label, value, note, kind = "plain") {
  return h(`div.tile.${kind}`, h("dt", label), h("dd.value", value), h("dd.note", note));
}

export function saving(totals) {
  const share = Math.round((totals.saved ?? 0) * 100);
  if (!share) return { kind: "plain", text: "even", label: "Saved" };
  const [kind, label] = share > 0 ? ["good", "Saved"] : ["bad", "Cost more"];
  return { kind, label, share: Math.abs(share), text: `${share > 0 ? "−" : "+"}${Math.abs(share)}%` };
}

export function tiles(totals) {
  const measured = totals.basis === "measured";
  const saved = saving(totals);
  const compacted = totals.rough_calls ? "roughly estimated" : `estimated, with ${as.count(totals.compactions_without, "compaction")}`;
  return [
    h(
      "dl.tiles",
      tile("Calls", as.number(totals.calls), as.count(totals.folds, "fold") + (totals.recall_calls ? `, and ${as.count(totals.recall_calls, "recall round")}` : "")),
      tile("Cache hits", as.about(as.percent(totals.cache_hits), measured), `of ${as.short(totals.tokens_sent)} tokens sent`),
      tile("Bill with Foldline", as.about(as.bill(totals), measured), totals.basis),
      tile("Agent alone", as.about(as.bill(totals, "_without")), compacted),
      tile(saved.label, as.about(`${saved.share ?? 0}%`), ownCalls(totals), saved.kind),
    ),
    totals.in_dollars && totals.unpriced_calls > 0 &&
      h("p.footnote", `The dollars leave out ${as.count(totals.unpriced_calls, "call")} to models with no known price.`),
  ];
}

function ownCalls(totals) {
  const { recall_calls, repair_calls, idle_calls } = totals;
  const parts = [recall_calls && as.count(recall_calls, "recall"), repair_calls && as.count(repair_calls, "repair"), idle_calls && as.count(idle_calls, "idle call")];
  const named = parts.filter(Boolean).join(", ");
  if (!named) return "no recall or summary calls";
  return totals.own_in_bill ? `after ${as.bill(totals, "_own")} for ${named}` : `before ${named} with no known price`;
}

export function conversationTable(rows) {
  const columns = [
    ["Conversation", "wide"], ["Agent", "spare"], ["Model", "spare"], ["Calls", "figure"], ["Folds", "figure spare"],
    ["Cache hits", "figure optional"], ["With", "figure optional"], ["Alone", "figure optional"], ["Change", "figure"],
  ];
  return table(columns, rows.map((row) => {
    const { totals } = row, measured = totals.basis === "measured", saved = saving(totals);
    const figures = totals.calls > 0;
    return [
      h(row.depth ? "div.branch" : "div", { style: { marginLeft: `${Math.min(row.depth ?? 0, 4) * 20}px` } },
        h("div.clip", rowLink(link("conversation", { id: row.id }), h("bdi", titleOf(row)))),
        h("div.sub", row.relation && chip("relation", row.relation), row.failed > 0 && chip("bad", `${as.number(row.failed)} failed`), h("code", row.id), h("span", { title: as.date(row.updated) }, as.ago(row.updated)))),
      h("div.clip.name", row.agent || "–"),
      h("div.clip.name", { title: row.model }, row.model || "–"),
      as.number(totals.calls),
      as.number(totals.folds),
      figures ? as.about(as.percent(totals.cache_hits), measured) : "–",
      figures ? as.about(as.bill(totals), measured) : "–",
      h("span.dim", figures ? as.about(as.bill(totals, "_without")) : "–"),
      figures && chip(saved.kind, saved.text, "The bill with Foldline, against the agent alone, compacting as it would"),
    ];
  }));
}

const FOLD_REASONS = {
  "window full": "The view would not have fitted the window.",
  threshold: "The view reached the threshold.",
  "notes ready": "The notes for this fold were ready.",
  "pays back": "Reading old messages at every call had come to cost more than a fold.",
  "cache expired": "The cache had expired, so a fold cost nothing extra.",
  "new topic": "The user turned to a new topic.",
  "between turns": "The window was filling, and signed thinking allows a fold only between turns.",
  "prefix changed under signed thinking": "What came before the turn's signed thinking had changed, so it could not be sent again.",
  max_messages: "The view held more than max_messages.",
  "too many bytes": "The request would have been too large to send.",
  "too many images": "The request held too many images.",
  "room for passages": "Room was needed for passages that bear on the newest message.",
  "the client compacted": "The client had replaced these messages with a summary of its own.",
  "the client trimmed": "The client had stopped sending its oldest messages.",
  "the client trimmed or deleted": "The client dropped one exchange. The user may have deleted it, so the brief leaves it out.",
  compacted: "A fold was asked for.",
  "cut to fit": "There was nothing older to fold, so messages were cut.",
};
export const foldReason = (why) => FOLD_REASONS[why] ?? "";

const CLIENT_BREAKS = {
  system: () => "The client changed its system prompt.",
  tools: ({ names }) => (names.length ? `The client changed its tools: ${names.join(", ")}.` : "The client reordered its tools."),
  frame: () => "The client changed its system prompt or its tools.",
  message: ({ index }) => `The client changed message m${index + 1}, which it had already sent.`,
};
const OTHER_MISSES = {
  branch: ({ index }) => `The client went back, and this history goes another way from m${index + 1}.`,
  anew: () => "The client began again with the same words, and another system prompt or other tools.",
  model: ({ was }) => `The call before went to another model, ${was}.`,
  expired: ({ idle }) => `The cache expired in a pause of ${as.span(idle)}.`,
  upstream: () => "The upstream reported few cached tokens or none, though the prefix was unchanged.",
};
export const clientBroke = (call) => Boolean(call.broke && CLIENT_BREAKS[call.broke.cause]);
export const missReason = (broke) => (CLIENT_BREAKS[broke.cause] ?? OTHER_MISSES[broke.cause])(broke);

export function events(call) {
  return [
    call.error && chip("bad", call.error.status === 200 ? "failed" : `failed: ${call.error.status}`, call.error.message),
    call.fold && chip("fold", `fold: ${call.fold}`),
    call.kind === "recall" && chip("recall", "recall round"),
    clientBroke(call) && chip("bad", "client broke the cache", missReason(call.broke)),
    call.broke?.cause === "expired" && chip("plain", "cache expired", missReason(call.broke)),
  ];
}

const sheet = document.querySelector("#sheet");
sheet.addEventListener("click", (event) => {
  const to = event.target.closest("a[href]");
  if (event.target === sheet || event.target.closest("#sheet > header button")) sheet.close();
  if (!to || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // The link takes the sheet's entry in the history, so that Back leads to the page under it.
  event.preventDefault();
  history.replaceState(null, "", to.href);
  dispatchEvent(new PopStateEvent("popstate"));
});
sheet.addEventListener("close", () => !sheet.open && history.state?.sheet && history.back());

/** Open the sheet, and fill it with what `load` gives. It has an entry in the history, so Back closes it. */
export async function show(title, load, where = {}) {
  const { name, query } = address();
  history[history.state.sheet ? "replaceState" : "pushState"]({ ...history.state, sheet: true }, "", link(name, { ...query, ...where }));
  const body = h("div", h("p.dim", "Loading…"));
  fill(sheet.querySelector("h2"), title);
  fill(sheet.querySelector(".sheet-body"), body);
  if (!sheet.open) sheet.showModal();
  sheet.querySelector(".sheet-body").focus();
  try {
    fill(body, await load());
  } catch (error) {
    fill(body, h("p.error", error.message));
  }
}

/** `q` holds the words to mark. */
export async function showOriginal(point, handle, q = "") {
  const failure = (error) => h("p.error", error.message);
  const page = async (offset = "") => {
    const { parts, start, length, next, images } = await get("original", { point, handle, offset, q });
    const rest = h("div", next < length && more(`Show more of its ${as.number(length)} characters`, async () => fill(rest, await page(next).catch(failure))));
    const skipped = offset === "" && start > 0 &&
      more(`Show it from the start, ${as.number(start)} characters back`, async () => fill(whole, await page(0).catch(failure)));
    // A browser tells raster formats apart by their bytes, and never takes these for an SVG.
    const pictures = images.map((data) => h("img.original", { src: `data:image/png;base64,${data}`, alt: "An image in the original" }));
    return [skipped, h("pre", marked(parts)), pictures, rest];
  };
  const whole = h("div");
  await show(["Original of ", h("code", handle)], async () => fill(whole, await page()), { open: handle, of: point });
  whole.querySelector("mark")?.scrollIntoView({ block: "center" });
}

export const pressable = (pressed, text, onclick) =>
  h("button", { "aria-pressed": String(pressed), "data-key": text, onclick }, text);
