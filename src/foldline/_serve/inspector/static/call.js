// One call: the history on the left, and the view that was made of it on the right.

import { get } from "./api.js";
import { nextFold } from "./chart.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import {
  card, chip, clientBroke, foldReason, handleButton, link, missReason, more, pressable, showOriginal, tile, titleOf,
} from "./parts.js";

const FOLDED = ["quoted", "digested", "summarised", "hidden"];
const FATES = [...FOLDED, "cut", "edited", "kept"];
const FOLDED_PAGE = 200, TAIL_PAGE = 40;
const HANDLE = /(\bm\d{1,9}(?:\.\d+|-m\d{1,9})?\b)/;

export async function call(query, state, redraw) {
  const { id, n } = query;
  const data = (state.data = state.data && !state.live ? state.data : await get("call", { id, n }));
  const { number, count, folds, call, conversation } = data;
  const messages = data.messages.map((message, i) => ({ ...message, handle: `m${i + 1}` }));
  const href = (to) => (to >= 1 && to <= count ? link("call", { id, n: to }) : null);
  const steps = {
    "[": ["Previous fold", href(nextFold(folds, number, -1)), "‹ Fold"],
    ArrowLeft: ["Previous call", href(number - 1), "←"],
    ArrowRight: ["Next call", href(number + 1), "→"],
    "]": ["Next fold", href(nextFold(folds, number, 1)), "Fold ›"],
  };
  const up = link("conversation", { id });
  // The last call's page learns of the next one. Any other never changes.
  state.live = number === count;

  const body = [
    h("header.title",
      h("div.clip.crumb", h("a", { href: up }, "‹ ", h("bdi", titleOf(conversation)))),
      h("div.spread",
        h("h1", `Call ${as.number(number)}`, h("span.dim", ` of ${as.number(count)}`)),
        h("nav.choice", { "aria-label": "Other calls" }, Object.values(steps).map(([name, to, sign]) =>
          h("a", { href: to, title: name, "aria-label": name, "data-key": name }, sign)))),
      h("div.sub", [call.model, as.date(call.time), `prepared in ${as.span(call.seconds)}`].filter(Boolean).map((fact) => h("span", fact)))),
    figures(call),
    notices(data, href),
    card("What became of the history", null, ribbons(messages, data.fold)),
    sides(data, messages, state, (changes) => (Object.assign(state, changes), redraw({}))),
  ];
  const keys = Object.fromEntries(Object.entries(steps).map(([key, [, to]]) => [key, to]));
  return { title: `Call ${number} · ${titleOf(conversation)}`, live: state.live, up, keys, body };
}

function figures(call) {
  const own = (text) => as.about(text, call.measured), basis = call.measured ? "measured" : "estimated";
  const compacts = call.alone_event === "compaction" ? ", after it compacts" : "";
  const alone = call.alone_prompt ? `${as.short(call.alone_prompt)} tokens${compacts}` : "there would be no such call";
  const plain = (text) => (call.plain_prompt ? as.about(text) : "–");
  const share = (tokens) => (call.window_tokens && tokens ? `tokens, ${as.percent(tokens / call.window_tokens)} of the window` : "tokens");
  return h("dl.tiles",
    tile("History", plain(as.number(call.plain_prompt)), share(call.plain_prompt)),
    tile("View", own(as.number(call.prompt)), share(call.prompt)),
    tile("Cache hits", own(as.percent(call.cached / (call.prompt || 1))), `${as.number(call.prompt - call.cached)} tokens were fresh`),
    tile("Bill with Foldline", own(as.cost(call.cost, call.price)), basis),
    tile("Agent alone", call.alone_prompt ? as.about(as.cost(call.alone_cost, call.price)) : "–", alone));
}

function notices({ call, fold }, href) {
  const { broke } = call;
  return [
    call.fold && h("p.notice.fold", h("b", `A fold was made here: ${call.fold}. `), foldReason(call.fold), call.report && h("code.line", call.report)),
    !call.fold && fold && h("p.notice", "This view keeps the fold made ",
      fold.call ? h("a", { href: href(fold.call) }, `at call ${as.number(fold.call)}`) : "earlier", ` (${fold.why}).`),
    call.kind === "recall" && h("p.notice.recall", h("b", "A recall round. "),
      "The model asked Foldline for something, and was called again with the answer. The client saw one reply."),
    broke && (clientBroke(call)
      ? h("div.notice.bad", h("b", missReason(broke)), " Nothing after that place could be read from the cache.", "at" in broke && difference(broke))
      : h("p.notice", missReason(broke))),
  ];
}

function difference({ at, same, was, now }) {
  const line = (name, tag, text) => [h("dt", name), h("dd", h("pre", at > same.length && "…", same, h(tag, text || "(it ends here)")))];
  return h("dl.difference", line("Before", "del", was), line("Now", "ins", now), h("dt", "Where"), h("dd", `At character ${as.number(at + 1)}`));
}

/** The history and the view as two bars on one scale. */
function ribbons(messages, fold) {
  const sum = (fate, size) => messages.filter((m) => m.fate === fate).reduce((total, m) => total + size(m), 0);
  const present = FATES.filter((fate) => messages.some((m) => m.fate === fate));
  const history = present.map((fate) => [fate, sum(fate, (m) => m.tokens)]);
  const sent = present.filter((fate) => !FOLDED.includes(fate)).map((fate) => [fate, sum(fate, (m) => m.sent_tokens ?? m.tokens)]);
  const view = [...(fold ? [["brief", fold.tokens]] : []), ...sent];
  const whole = Math.max(...[history, view].map((parts) => parts.reduce((total, [, n]) => total + n, 0)));
  const bar = (name, parts) => [h("span", name), h("div.ribbon", parts.map(([fate, n]) =>
    h(`i.${fate}`, { title: `${fate}: ${as.number(n)} tokens`, style: { width: `${(100 * n) / whole}%` } })))];
  return h("figure.ribbons", h("div.bars", bar("History", history), bar("View", view)),
    h("figcaption", present.map((fate) => h("span", h(`i.key.${fate}`), `${as.number(sum(fate, () => 1))} ${fate}`)),
      fold && h("span", h("i.key.brief"), "the brief")));
}

function sides({ call, fold, recalled }, messages, state, redraw) {
  const { tail = TAIL_PAGE, onlyEdited = false } = state;
  const folded = messages.filter((m) => FOLDED.includes(m.fate));
  const unfolded = messages.filter((m) => !FOLDED.includes(m.fate));
  const edited = unfolded.filter((m) => m.fate !== "kept");
  const sent = onlyEdited ? edited : unfolded;
  const changed = call.broke?.cause === "message" && `m${call.broke.index + 1}`;
  return h("section.card.sides",
    h("header.side-by-side", h("h2", "History", h("span.dim", " what the client sent")), h("h2", "View", h("span.dim", " what the model was sent"))),
    fold && h("div.side-by-side.folded", foldedList(call.point, folded, state, redraw), brief(call.point, fold)),
    fold && h("div.fold-rule", "fold line"),
    edited.length > 0 && h("div.head.sent", h("b", `${as.count(unfolded.length, "message")} sent`),
      h("div.choice", { role: "group", "aria-label": "Which of those sent" },
        pressable(!onlyEdited, "all sent", () => redraw({ onlyEdited: false })),
        pressable(onlyEdited, `${as.number(edited.length)} cut or edited`, () => redraw({ onlyEdited: true })))),
    sent.length > tail && more(`Show earlier messages (${as.number(sent.length - tail)})`, () => redraw({ tail: tail + 5 * TAIL_PAGE })),
    sent.slice(-tail).map((message) => pair(call.point, message, message.handle === changed)),
    recalled.map((text) => h("div.side-by-side", h("div.message.absent", "The client never saw this."),
      h("div.message", h("div.head", chip("recall", "recalled")), h("pre.long", { tabindex: 0 }, text)))),
    h("p.footnote", "The system prompt and tools come first on both sides. Foldline does not store them."));
}

const roleOf = ({ role, tools }) => h("span.role", tools.filter(Boolean).join(", ") || role);

function foldedList(point, folded, { fate, folded: limit = FOLDED_PAGE }, redraw) {
  const chosen = folded.filter((message) => !fate || message.fate === fate);
  const offered = FOLDED.filter((name) => folded.some((message) => message.fate === name));
  return h("div.half",
    h("div.head", h("b", `${as.count(folded.length, "message")} folded`),
      offered.length > 1 && h("div.choice", { role: "group", "aria-label": "Which messages" },
        [undefined, ...offered].map((name) => pressable(name === fate, name ?? "all", () => redraw({ fate: name }))))),
    fate && h("p.why", chosen[0].why),
    h("div.scroll", { "data-scroll": "folded" },
      chosen.slice(0, limit).map((message) =>
        h("button.brief-row", { "data-row": "", "data-key": message.handle, title: message.why, onclick: () => showOriginal(point, message.handle) },
          h("span.handle", message.handle), roleOf(message), h("bdi.clip", message.text), chip(message.fate))),
      chosen.length > limit && more(`Show later ones (${as.number(chosen.length - limit)})`, () => redraw({ folded: limit + 2 * FOLDED_PAGE }))));
}

function brief(point, { brief, tokens, line }) {
  const linked = (text) => text.split(HANDLE).map((part, i) =>
    (i % 2 && parseInt(part.slice(1)) <= line ? handleButton(point, part) : part));
  const prose = (text) => text.trim().split("\n").map((each) =>
    (each.startsWith("#") ? h("h3", linked(each.replace(/^#+ /, ""))) : h("p", linked(each))));
  return h("div.half",
    h("div.head", h("b", "The brief"), h("span.dim", `${as.number(tokens)} tokens`)),
    h("div.scroll.brief-text", { tabindex: 0, "data-scroll": "brief" }, brief.map(({ label, text }) =>
      (label === undefined ? prose(text) : h("div.quote", h("div.label", linked(label)), h("pre", linked(text)))))));
}

function pair(point, message, changed) {
  const { handle, text, characters, fate, why, sent } = message;
  const rest = characters > [...text].length;
  const original = handleButton(point, handle);
  original.dataset.row = "";
  return h(`div.side-by-side.${fate}-pair`,
    h("div.message",
      h("div.head", original, roleOf(message), changed && chip("bad", "changed by the client"), h("span.size", as.count(message.tokens, "token"))),
      h("pre.preview", text, rest && "…")),
    h("div.message",
      h("div.head", chip(fate), h("span.why", why), h("span.size", as.count(message.sent_tokens ?? message.tokens, "token"))),
      sent === undefined
        ? h("pre.preview.twin", text, rest && "…")
        : h("pre.long", { tabindex: 0 }, sent, message.sent_characters > [...sent].length && "…")));
}
