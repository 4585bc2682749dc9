// One call: the history on the left, and the view that was made of it on the right.

import { whole } from "./address.js";
import { get } from "./api.js";
import { brief, goToBrief } from "./brief.js";
import { nextFold } from "./chart.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import { lifePanel, loadLife } from "./life.js";
import {
  card, chip, clientBroke, FOLDED, foldReason, link, marked, missReason, more, pressable, showOriginal, tile, titleOf,
} from "./parts.js";

const FATES = [...FOLDED, "cut", "edited", "kept"];
const FOLDED_PAGE = 200, TAIL_PAGE = 40;

/** `m` is the handle of the selected message, `at` its point, and `q` the words to mark in it. */
export async function call(query, state, redraw) {
  const { id, n, m, q } = query;
  const data = (state.data ??= await get("call", { id, n }));
  const { number, count, folds, call, conversation } = data;
  const messages = data.messages.map((message, i) => ({ ...message, handle: `m${i + 1}` }));
  const life = m && (await loadLife(query, messages.some(({ handle }) => handle === m) ? call.point : ""));
  const stage = life?.stages?.find(({ first, last }) => first <= number && number <= last);
  const selection = {
    // On another branch the handle names another message.
    handle: stage && stage.fate !== "absent" ? m : null,
    excerpt: q && life?.excerpt,
    choose: (handle) => redraw({ m: handle, at: null, q: handle === m ? q : null }),
    point: call.point,
  };
  const href = (to) => (to >= 1 && to <= count ? link("call", { id, n: to, m, at: life?.point, q }) : null);
  const steps = {
    "[": ["Previous fold", href(nextFold(folds, number, -1)), "‹ Fold"],
    ArrowLeft: ["Previous call", href(number - 1), "←"],
    ArrowRight: ["Next call", href(number + 1), "→"],
    "]": ["Next fold", href(nextFold(folds, number, 1)), "Fold ›"],
  };
  const up = link("conversation", { id });
  const stepper = (label) => h("nav.choice", { "aria-label": label }, Object.values(steps).map(([name, to, sign]) =>
    h("a", { href: to, title: name, "aria-label": name, "data-key": `${label} ${name}` }, sign)));
  const close = () => selection.choose(null), open = () => showOriginal(life.point, m, q);

  const hasView = !call.error || call.prompt > 0;
  const body = [
    h("header.title",
      h("div.clip.crumb", h("a", { href: up }, "‹ ", h("bdi", titleOf(conversation)))),
      h("div.spread",
        h("h1", `Call ${as.number(number)}`, h("span.dim", ` of ${as.number(count)}`)),
        stepper("Other calls")),
      h("div.sub", [call.model, as.date(call.time), `prepared in ${as.span(call.seconds)}`].filter(Boolean).map((fact) => h("span", fact)))),
    call.error ? failure(call) : [figures(call), notices(data, href)],
    hasView && card("What became of the history", data.fold && h("button.link", { onclick: goToBrief }, "Go to the brief ", h("kbd", "b")), ribbons(messages, data.fold)),
    hasView && sides(data, messages, query, redraw, selection),
    life && lifePanel(life, { stage, number, count, href, close, open, stepper: stepper("Follow it") }),
  ];
  const keys = {
    ...Object.fromEntries(Object.entries(steps).map(([key, [, to]]) => [key, to])),
    b: data.fold && goToBrief, o: life?.point && open, Escape: life && close,
  };
  const follow = (handle) => link("call", { id, n, m: handle });
  return { title: `Call ${number} · ${titleOf(conversation)}`, live: id, selected: m, up, keys, follow, body };
}

function failure({ error: { status, message }, prompt }) {
  const what = status === 200 ? "The reply ended in an error" : `This call failed with status ${status}`;
  return h("div.notice.bad", h("b", `${what}. `),
    prompt ? `Its view had ${as.about(as.number(prompt))} tokens, and counts in no figure.` : "No view was sent.", h("bdi.line", message));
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

/** A long list shows `count` rows: at its start or its end, or around the selected one if that is not there. */
function windowed(rows, { count, fromEnd, selected, widen }, draw) {
  let start = fromEnd ? Math.max(rows.length - count, 0) : 0;
  const at = rows.findIndex(({ handle }) => handle === selected);
  if (at >= 0 && (at < start || at >= start + count)) start = Math.max(Math.min(at - (count >> 1), rows.length - count), 0);
  const after = rows.length - start - count;
  return [
    start > 0 && more(`Show earlier messages (${as.number(start)})`, widen),
    rows.slice(start, start + count).map(draw),
    after > 0 && more(`Show later messages (${as.number(after)})`, widen),
  ];
}

function sides({ call, fold, recalled }, messages, query, redraw, selection) {
  const count = whole(query.sent, TAIL_PAGE), widen = () => redraw({ sent: count + 5 * TAIL_PAGE });
  const folded = messages.filter((m) => FOLDED.includes(m.fate));
  const unfolded = messages.filter((m) => !FOLDED.includes(m.fate));
  const edited = unfolded.filter((m) => m.fate !== "kept");
  const onlyEdited = Boolean(query.only) && edited.length > 0;
  const sent = unfolded.filter((m) => !onlyEdited || m.fate !== "kept" || m.handle === selection.handle);
  const changed = call.broke?.cause === "message" && `m${call.broke.index + 1}`;
  return h("section.card.sides",
    h("header.side-by-side", h("h2", "History", h("span.dim", " what the client sent")), h("h2", "View", h("span.dim", " what the model was sent"))),
    fold && h("div.side-by-side.folded", foldedList(folded, query, redraw, selection), brief(fold, selection)),
    fold && h("div.fold-rule", "fold line"),
    edited.length > 0 && h("div.head.sent", h("b", `${as.count(unfolded.length, "message")} sent`),
      h("div.choice", { role: "group", "aria-label": "Which of those sent" },
        pressable(!onlyEdited, "all sent", () => redraw({ only: null })),
        pressable(onlyEdited, `${as.number(edited.length)} cut or edited`, () => redraw({ only: "edited" })))),
    windowed(sent, { count, fromEnd: true, selected: selection.handle, widen }, (message) => pair(message, message.handle === changed, selection)),
    recalled.map((text) => h("div.side-by-side", h("div.message.absent", "The client never saw this."),
      h("div.message", h("div.head", chip("recall", "recalled")), h("pre.long", { tabindex: 0 }, text)))),
    h("p.footnote", "The system prompt and tools come first on both sides. Foldline does not store them."));
}

const roleOf = ({ role, tools }) => h("span.role", tools.filter(Boolean).join(", ") || role);

/** What a message's row needs in order to be selected, and to show that it is. */
function selectable(handle, selection) {
  const chosen = handle === selection.handle;
  return { "data-row": "", "data-key": handle, "data-reveal": chosen, "aria-current": chosen, onclick: () => selection.choose(handle) };
}

// The list is one stop for Tab, or the brief would be hundreds of stops away.
function step(event) {
  const row = { ArrowUp: event.target.previousElementSibling, ArrowDown: event.target.nextElementSibling }[event.key];
  if (!row) return;
  event.preventDefault();
  row.focus();
}

function foldedList(folded, query, redraw, selection) {
  const offered = FOLDED.filter((name) => folded.some((message) => message.fate === name));
  const fate = offered.find((name) => name === query.fate), count = whole(query.folded, FOLDED_PAGE);
  const chosen = folded.filter((message) => !fate || message.fate === fate || message.handle === selection.handle);
  const stop = chosen.find((message) => message.handle === selection.handle) ?? chosen[0];
  const widen = () => redraw({ folded: count + 2 * FOLDED_PAGE });
  return h("div.half",
    h("div.head", h("b", `${as.count(folded.length, "message")} folded`),
      offered.length > 1 && h("div.choice", { role: "group", "aria-label": "Which messages" },
        [undefined, ...offered].map((name) => pressable(name === fate, name ?? "all", () => redraw({ fate: name }))))),
    fate && h("p.why", folded.find((message) => message.fate === fate).why),
    h("div.scroll", { "data-scroll": "folded", onkeydown: step }, windowed(chosen, { count, selected: selection.handle, widen }, (message) =>
      h("button.brief-row", { ...selectable(message.handle, selection), title: message.why, tabindex: message === stop ? 0 : -1 },
        h("span.handle", message.handle), roleOf(message), h("bdi.clip", message.text), chip(message.fate)))));
}

function pair(message, changed, selection) {
  const { handle, text, characters, fate, why, sent } = message;
  const rest = characters > [...text].length, excerpt = handle === selection.handle && selection.excerpt;
  const preview = (kind) => h(kind, excerpt ? marked(excerpt) : [text, rest && "…"]);
  return h(`div.side-by-side.${fate}-pair`, { "data-key": `pair ${handle}` },
    h("div.message",
      h("div.head", h("button.handle", { ...selectable(handle, selection), title: "Show its life" }, handle), roleOf(message),
        changed && chip("bad", "changed by the client"), h("span.size", as.count(message.tokens, "token"))),
      preview(excerpt ? "pre" : "pre.preview")),
    h("div.message",
      h("div.head", chip(fate), h("span.why", why), h("span.size", as.count(message.sent_tokens ?? message.tokens, "token"))),
      sent === undefined
        ? preview(excerpt ? "pre.twin" : "pre.preview.twin")
        : h("pre.long", { tabindex: 0, "data-scroll": handle, "data-key": `sent ${handle}` }, sent, message.sent_characters > [...sent].length && "…")));
}
