// A message's life: when it arrived, and in what form each later call had it.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import { chip, FOLDED, foldReason, marked } from "./parts.js";

const FOUND = {
  here: ["good", "has the words", "What the model had of this message holds every word of the search."],
  elsewhere: ["cut", "words elsewhere in the view", "What the model had of this message lacks the words, but another message or the brief holds them."],
  gone: ["bad", "lacks the words", "No message in the view, and no part of the brief, holds every word of the search."],
};

/** A handle that names nothing is no reason to withhold the call. */
export async function loadLife({ id, m, at, q }, point) {
  try {
    return await get("life", { id, handle: m, point: at || point, q: q ?? "" });
  } catch (error) {
    if (![400, 404].includes(error.status)) throw error;
    return { handle: m, problem: error.message };
  }
}

export function lifePanel(life, { stage, number, count, href, close, open, stepper }) {
  const { handle, role, tokens, excerpt, stages, problem } = life;
  const quote = (kind, label, parts) => h(`div.quote.${kind}`, label && h("div.label", label), h("pre", marked(parts)));
  const item = (each, i) => {
    const current = each === stage, { first, last, fate, why, found, texts, back } = each;
    const calls = first === last ? `Call ${as.number(first)}` : `Calls ${as.number(first)}–${as.number(last)}`;
    return h("li", { "aria-current": current, "data-reveal": current },
      h("div.chips", h("a", { href: href(first), "data-key": `stage ${first}` }, calls), chip(fate, fate, why),
        [...new Set(back.map(({ kind }) => kind))].map((kind) => chip("recall", kind)),
        found && chip(...FOUND[found])),
      h("p.why", causes(each, stages[i - 1], life).filter(Boolean).join(" ")),
      current && [
        back.map(({ kind, parts }) => quote("back", `As ${kind}`, parts)),
        h("p.why", why),
        fate !== "kept" && texts.map(({ label, parts }) => quote("held", label ? `In the brief, under “${label}”` : "As sent", parts)),
      ]);
  };
  return h("aside.card.life", { "aria-label": `The life of ${handle}` },
    h("header", h("h2", "Life of ", h("code", handle.slice(0, 12))), h("span.role", !problem && `${role}, ${as.count(tokens, "token")}`),
      !problem && h("button.link", { onclick: open, "data-key": "original" }, "Original ", h("kbd", "o")),
      h("button.icon", { onclick: close, "aria-label": "Close", title: "Close (Esc)" }, "×")),
    !problem && strip(stages, number, count, href),
    h("div.scroll", { "data-scroll": "life" }, problem ? h("p.error", problem) : [
      quote("source", null, excerpt),
      !stage && h("p.why", stages.length ? `It had not arrived by call ${as.number(number)}.` : "No call of this conversation has sent it."),
      h("ol.stages", stages.map(item)),
    ]),
    h("footer.spread", h("b", `Call ${as.number(number)}`), stepper));
}

/** What happened at the first call of a stage. */
function causes(stage, before, { time }) {
  const folded = (each) => FOLDED.includes(each.fate), known = (each) => before?.back.some(({ how }) => how === each.how);
  const fold = () => {
    const did = !folded(stage) ? "changed it" : folded(before) ? "rewrote the brief" : "took it";
    return `The fold at call ${as.number(stage.first)} ${did}. ${foldReason(stage.fold)}`;
  };
  return [
    !before && `It arrived on ${as.date(time)}.`,
    !before && folded(stage) && "It was folded before this conversation first sent it.",
    before && stage.fold && stage.fate !== "absent" && fold(),
    before && !stage.fold && before.back.length > stage.back.length && stage.fate !== "absent" && "What was brought back has left the view.",
    ...stage.back.filter((each) => !known(each)).map(({ how }) => how),
  ];
}

/** Every call from left to right, coloured by the message's form. The list below is its equal for a keyboard. */
function strip(stages, number, count, href) {
  const share = (calls) => `${(100 * calls) / count}%`;
  const onclick = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    location.hash = href(Math.min(Math.max(Math.ceil(((clientX - left) / width) * count), 1), count));
  };
  return h("div.strip", { onclick, "aria-hidden": "true", title: `Calls 1 to ${as.number(count)}` },
    stages.map(({ first, last, fate, back }) =>
      h(`i.${fate}${back.length ? ".returned" : ""}`, { style: { left: share(first - 1), width: share(last - first + 1) } })),
    h("i.now", { style: { left: share(number - 0.5) } }));
}
