// Tokens per call. Each series is one path, so a thousand calls draw as quickly as ten.

import { fill, h, svg } from "./dom.js";
import * as as from "./format.js";
import { clientBroke, events } from "./parts.js";

const LEFT = 44, TOP = 22, BOTTOM = 36;
const LABEL_WIDTH = 6.2;

/** Round steps that divide a range into about `parts`. */
function ticks(most, parts) {
  const rough = Math.max(most / parts, 1), power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((n) => n * power >= rough) * power;
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, i) => i * step);
}

const highest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

/** The tallest thing that each scale must hold. */
export function heights(calls) {
  const view = highest(calls.map((call) => call.prompt));
  const history = highest(calls.map((call) => call.plain_prompt));
  const window = highest(calls.map((call) => call.window_tokens ?? 0));
  // A window that is far away would flatten everything else.
  const near = window <= 2.5 * Math.max(view, history) ? window : 0;
  return { view: Math.max(view, near), history: Math.max(view, history, near) };
}

export const nextFold = (numbers, from, way) =>
  way > 0 ? numbers.find((n) => n > from) : numbers.findLast((n) => n < from);

function draw(calls, width, height, most) {
  const slot = (width - LEFT) / calls.length, floor = height - BOTTOM;
  const x = (i) => LEFT + i * slot, middle = (i) => x(i + 0.5);
  const y = (tokens) => floor - Math.min(tokens / most, 1) * (floor - TOP);
  const gap = slot > 5 ? Math.max(Math.min(slot * 0.2, 3), slot - 44) / 2 : 0;
  const bars = (from, to) =>
    calls.map((c, i) => `M${x(i) + gap} ${y(from(c))}V${y(to(c))}H${x(i + 1) - gap}V${y(from(c))}Z`).join("");

  // A recall round has no history of its own.
  let size = 0;
  const history = calls.map((c, i) => `L${x(i)} ${y((size = c.plain_prompt || size))}H${x(i + 1)}`).join("");
  const inSight = (call) => call.window_tokens && call.window_tokens <= most;
  const window = calls.map((c, i) => {
    const joined = calls[i - 1]?.window_tokens === c.window_tokens;
    return inSight(c) ? `${joined ? "" : `M${x(i)} ${y(c.window_tokens)}`}H${x(i + 1)}` : "";
  });
  const first = calls.find(inSight);
  const where = (test) => calls.flatMap((call, i) => (test(call) ? [i] : []));
  const marks = (test, shape) => where(test).map((i) => `M${middle(i)} ${shape}`).join("");

  const folds = where((call) => call.fold);
  const reasons = folds.map((i, n) => {
    const why = calls[i].fold, room = (n + 1 < folds.length ? middle(folds[n + 1]) : width + 8) - middle(i);
    return room > why.length * LABEL_WIDTH + 16 && svg("text.reason", { x: middle(i) + 8, y: 12 }, why);
  });
  const numbers = ticks(calls.length, width / 110).map((n) => n || 1);

  return svg("svg", { width, height, "aria-hidden": "true" },
    svg("path.history", { d: `M${LEFT} ${floor}${history}V${floor}Z` }),
    ticks(most, 5).map((tokens) => [
      svg("path.grid", { d: `M${LEFT} ${y(tokens)}H${width}` }),
      svg("text", { x: LEFT - 8, y: y(tokens) + 4, "text-anchor": "end" }, as.short(tokens)),
    ]),
    svg("path.fold-line", { d: marks((call) => call.fold, `12V${floor}`), opacity: Math.min(20 / folds.length, 1) }),
    svg("path.cached", { d: bars(() => 0, (call) => call.cached) }),
    svg("path.fresh", { d: bars((call) => call.cached, (call) => (call.error ? 0 : call.prompt)) }),
    first && svg("path.window", { d: window.join("") }),
    first && svg("text.window-name", { x: LEFT + 6, y: y(first.window_tokens) - 6 }, `window ${as.short(first.window_tokens)}`),
    svg("path.fold", { d: marks((call) => call.fold, "3l5 5-5 5-5-5z") }),
    reasons,
    svg("path.recall", { d: marks((call) => call.kind === "recall", `${floor + 5}a4 4 0 1 0 .01 0z`) }),
    svg("path.broke", { d: marks(clientBroke, `${floor + 4}l5 9h-10z`) }),
    [...new Set(numbers)].map((n) =>
      svg("text", { x: Math.min(middle(n - 1), width - 16), y: height - 6, "text-anchor": "middle" }, as.number(n))),
  );
}

function tip(call, number) {
  const row = (kind, name, text) => h("div.pair", h("span", h(`i.key.${kind}`), name), h("b", text));
  const tokens = (n, measured) => as.about(as.number(n), measured);
  return [
    h("div.pair", h("b", `Call ${as.number(number)}`), h("span.dim", as.clock(call.time))),
    call.plain_prompt > 0 && row("history", "History", tokens(call.plain_prompt)),
    !call.error && row("cached", "View, cached", tokens(call.cached, call.measured)),
    !call.error && row("fresh", "View, fresh", tokens(call.prompt - call.cached, call.measured)),
    h("div.chips", events(call)),
  ];
}

/** `state.cursor` is the number of the call that is pointed at. It outlives a live update. */
export function chart({ calls, blocks, most, state, href }) {
  const picture = h("div"), cursor = h("div.cursor"), bubble = h("div.tip");
  const folds = calls.flatMap((call, i) => (call.fold ? [i + 1] : []));
  const share = (n) => `${(100 * n) / calls.length}%`;

  const point = (number) => {
    state.cursor = number && Math.min(Math.max(number, 1), calls.length);
    cursor.hidden = bubble.hidden = !number;
    if (!number) return;
    const n = state.cursor, call = calls[n - 1], late = n > calls.length / 2;
    Object.assign(cursor.style, { left: share(n - 1), width: share(1) });
    const beside = `min(${share(late ? calls.length - n + 1 : n)} + 10px, 100% - 210px)`;
    Object.assign(bubble.style, { left: late ? "" : beside, right: late ? beside : "" });
    fill(bubble, tip(call, n));
    plot.setAttribute("aria-valuenow", n);
    plot.setAttribute("aria-valuetext", `Call ${n}: ${call.prompt} tokens sent, ${call.cached} cached${call.fold ? `, fold: ${call.fold}` : ""}`);
  };
  const under = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    return Math.max(Math.ceil(((clientX - left) / width) * calls.length), 1);
  };
  const open = () => (location.hash = href(state.cursor));
  const onkeydown = (event) => {
    const n = state.cursor || calls.length, stride = Math.ceil(calls.length / 10);
    const moves = {
      ArrowLeft: n - 1, ArrowRight: n + 1, PageUp: n + stride, PageDown: n - stride, Home: 1, End: calls.length,
      "[": nextFold(folds, n, -1) ?? n, "]": nextFold(folds, n, 1) ?? n,
    };
    if (event.altKey || event.metaKey || !(event.key in moves || event.key === "Enter")) return;
    event.preventDefault();
    point(Math.max(moves[event.key] ?? n, 1));
    if (event.key === "Enter") open();
  };
  const plot = h("div.plot", {
    role: "slider", tabindex: 0, "data-key": "chart", "aria-label": "Calls. Enter opens one.",
    "aria-valuemin": 1, "aria-valuemax": calls.length, "aria-valuenow": calls.length,
    style: { left: `${LEFT}px`, bottom: `${BOTTOM - 16}px` },
    onkeydown,
    onpointermove: (event) => point(under(event)),
    onpointerleave: () => point(0),
    onfocus: () => point(state.cursor || calls.length),
    // Its removal in a live update is no reason to lose the place.
    onblur: () => queueMicrotask(() => plot.isConnected && point(0)),
    onclick: (event) => (point(under(event)), open()),
  }, cursor, bubble);
  point(state.cursor);

  const frame = h("div.frame", picture, plot);
  const sizes = new ResizeObserver(([{ contentRect: { width, height } }]) => {
    if (!frame.isConnected) sizes.disconnect();
    else if (width > LEFT) fill(picture, draw(calls, width, height, most * 1.04 || 1));
  });
  sizes.observe(frame);

  const placed = blocks.filter((block) => block.call);
  const strip = placed.length > 1 && h("div.blocks", { style: { marginLeft: `${LEFT}px` } }, placed.map((block, i) =>
    h("a", {
      href: href(block.call), tabindex: -1, title: `${block.handles}: ${block.title}`,
      style: { left: share(block.call - 1), width: share((placed[i + 1]?.call ?? calls.length + 1) - block.call) },
    }, h("bdi", block.title))));

  const key = (kind, name) => h("span", h(`i.key.${kind}`), name);
  return h("figure.chart", { "data-whole": true }, strip, frame, h("figcaption",
    key("history", "history"), key("cached", "view, cached"), key("fresh", "view, fresh"),
    folds.length > 0 && key("fold", "fold"),
    calls.some((call) => call.kind === "recall") && key("recall", "recall round"),
    calls.some(clientBroke) && key("broke", "client broke the cache"),
    strip && key("block", "topic block")));
}
