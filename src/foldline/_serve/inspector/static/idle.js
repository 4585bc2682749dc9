// What happens between requests: the jobs, and the memory.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import { card, chip, empty, link, show, showOriginal, table, tile } from "./parts.js";

const STATES = { queued: "plain", running: "recall", done: "good", rejected: "cut", failed: "bad" };

const rowButton = (key, onclick, ...text) => h("button.link", { "data-row": "", "data-key": key, onclick }, text);
const conversationLink = (id, text = id) => h("a", { href: link("conversation", { id }) }, h("bdi", text));

function due(job) {
  const wait = job.due - Date.now() / 1000;
  return job.state === "queued" && wait > 1 && `Due in ${as.span(wait)}`;
}

export async function jobs() {
  const { counts, rows, on } = await get("jobs");
  const columns = [["Job"], ["Conversation and result", "wide"], ["Messages", "optional"], ["Queued", "spare"], ["Tries", "figure optional"], ["State", "figure"]];
  const details = (job) => show(`${job.kind} of ${job.handles}`, () => [
    h("pre", job.result || "It has no result yet."),
    job.handles && h("button.more", { onclick: () => showOriginal(job.point, job.handles) }, "Show the originals"),
  ]);
  const body = rows.length
    ? [
        h("h1.unseen", "Jobs"),
        h("dl.tiles", Object.keys(STATES).map((state) => tile(state[0].toUpperCase() + state.slice(1), as.number(counts[state] ?? 0)))),
        card("Idle jobs", h("span.dim", "Those still to do come first"), table(columns, rows.map((job) => [
          rowButton(`${job.kind} ${job.point}`, () => details(job), job.kind),
          [h("div.clip", conversationLink(job.conversation, job.title || job.conversation)), h(job.state === "failed" ? "div.error" : "div.clip.dim", job.result || due(job))],
          h("code", job.handles), h("span.dim", as.ago(job.queued)), as.number(job.tries), chip(STATES[job.state] ?? "plain", job.state),
        ]))),
      ]
    : empty("No idle jobs", on ? "Summaries and memory are written here between requests, once a conversation is long enough."
      : ["Briefs are made by code alone. Set ", h("code", "summarizer"), " to have a model write summaries and memory between requests."]);
  return { title: "Jobs", live: true, up: "#/", body };
}

export async function memory() {
  const { on, files, waiting, log } = await get("memory");
  let body = empty("Memory is off", "Set ", h("code", "memory"), " to a folder, and what is worth keeping will outlast its conversation.");
  if (on && !files.length && !log.length && !waiting.length) {
    body = empty("Nothing is remembered yet", "Files appear here as the model, or you, write them.");
  } else if (on) {
    body = [
      h("h1.unseen", "Memory"),
      waiting.length > 0 && card("Waiting for your consent", h("span.dim", "Read a change, then run one of its commands"), commits(waiting)),
      card(as.count(files.length, "file"), null, table([["File"], ["About", "wide"], ["Tokens", "figure optional"]], files.map((file) => [
        h("div.clip.name.path", rowButton(file.name, () => showFile(file.name), file.name)),
        h("div.chips", file.pinned && chip("fold", "pinned"), file.problem && h("span.error", file.problem), h("span", file.description)),
        as.number(file.tokens),
      ]))),
      log.length > 0 && card("History", null, commits(log)),
    ];
  }
  // A file may be edited by hand, which the store knows nothing of.
  return { title: "Memory", live: true, always: true, up: "#/", body };
}

// A click selects the command, and must not open the row.
const command = (name, text) => [h("dt", name), h("dd", h("code", { onclick: (event) => event.stopPropagation() }, text))];

function commits(log) {
  return table([["Change", "wide"], ["By", "optional"], ["From", "spare"], ["When", "figure"]], log.map((commit) => [
    [h("div.clip", rowButton(commit.id, () => showDiff(commit), commit.subject)), h("div.sub", h("code", commit.id), h("span.clip", commit.names.join(", "))),
      commit.accept && h("dl.commands", command("Accept", commit.accept), command("Decline", commit.decline))],
    commit.source.by,
    commit.source.conversation && [conversationLink(commit.source.conversation), " ", h("code.dim", commit.source.handles.slice(0, 3).join(" "))],
    h("span.dim", as.ago(commit.time)),
  ]));
}

const showFile = (name) => show(name, async () => {
  const { text, log } = await get("memory/file", { name });
  return [h("pre", text), log.length > 0 && card("Its history", null, commits(log))];
});

const showDiff = ({ id, subject }) => show(subject, async () => {
  const { diff } = await get("memory/diff", { id });
  const tag = (line) => (/^\+(?!\+\+ )/.test(line) ? "ins" : /^-(?!-- )/.test(line) ? "del" : "span");
  return h("pre.diff", diff.split("\n").map((line) => h(tag(line), `${line}\n`)));
});
