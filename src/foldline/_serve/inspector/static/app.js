// Routes, live updates and keys.
//
// A page is a function of its query, a state that lasts while it is shown, and `redraw`, which changes
// the query. News from the server deletes `state.data`. What a page adds to its query goes into the
// address too. It gives {title, body} and any of:
//   live: true, or the id of the one conversation that it follows; always: update even with no news
//   up: an address; keys: an address or a function for each key; follow: the address for a handle
//   selected: whenever this changes, what is marked `data-reveal` is brought into sight

import { address, link } from "./address.js";
import { get, hasKey, setKey, setToken } from "./api.js";
import { call } from "./call.js";
import { conversation } from "./conversation.js";
import { conversations } from "./conversations.js";
import { fill, h, update } from "./dom.js";
import { jobs, memory } from "./idle.js";
import { empty, show, showOriginal } from "./parts.js";
import * as place from "./place.js";
import { search } from "./search.js";

const PAGES = new Map(Object.entries({ "": conversations, conversation, call, search, jobs, memory }));
const POLL_MS = 1000;

const $ = (selector) => document.querySelector(selector);
const main = $("main"), field = $("#search input"), sheet = $("#sheet");
let page = {}, state = {}, query = {}, name = "", latest = 0, pulse, pressed = false;
// The history entry that is wanted, and the one that is on the screen.
let visit, drawn;

async function render() {
  const turn = ++latest;
  let next;
  try {
    if (!PAGES.has(name)) throw Object.assign(new Error("There is no such page."), { status: 404 });
    next = await PAGES.get(name)(query, state, (changes) => (Object.assign(query, changes), render()));
  } catch (error) {
    // What is on the screen is worth more than the news that the server has stopped.
    if (drawn === visit && !(error.status < 500)) return void (pulse = undefined);
    next = failed(error);
  }
  if (turn === latest) draw(next);
}

function draw(next) {
  const before = page;
  if (next.locked && drawn) place.save(drawn);
  page = next;
  document.title = `${page.title} · Foldline`;
  if (drawn === visit && !page.locked) {
    place.holding(() => update(main, page.body));
    if (page.selected && page.selected !== before.selected) place.reveal("nearest");
  } else {
    place.arriving(() => fill(main, page.body));
    if (!page.locked && !place.restore(visit)) place.reveal("start");
    if (page.searching && !query.q) field.focus();
  }
  drawn = page.locked ? undefined : visit;
  if (page.locked) lock();
  else if (history.state?.sheet) return;
  else if (link(name, query) !== location.hash) history.replaceState(history.state, "", link(name, query));
}

function lock() {
  sheet.close();
  status("locked");
  $("#tenant").hidden = true;
}

function failed(error) {
  if (error.code === "invalid_inspector_token") {
    return { title: "Locked", locked: true, body: empty("This page needs its link", error.message) };
  }
  if (error.status !== 401) {
    const body = empty(error.status ? "That cannot be shown" : "Foldline is not answering", error.status ? error.message : "This page will load once it does.");
    return { title: "Not shown", live: true, up: "#/", body };
  }
  const input = h("input", { type: "password", required: "", "data-first": "", pattern: "\\s*[!-~]+\\s*", autocomplete: "current-password", "aria-label": "Key" });
  const onsubmit = (event) => {
    event.preventDefault();
    setKey(input.value.trim());
    render().then(listen);
  };
  const body = h("div.empty", h("h2", "This server needs a key"),
    hasKey() ? h("p.error", { role: "alert" }, "That key was refused.") : h("p", "Give one of your tenant's Foldline keys. It stays in this tab."),
    h("form.key-form", { onsubmit }, input, h("button", "Open")));
  return { title: "Key", locked: true, body };
}

async function route() {
  const token = location.hash.match(/^#token=(\w+)/);
  if (token) {
    setToken(token[1]);
    history.replaceState(null, "", "#/");
  }
  const now = address();
  if (!history.state) history.replaceState({ visit: `${Date.now()} ${Math.random()}` }, "", link(now.name, now.query));
  if (now.open) showOriginal(now.of, now.open, now.query.q);
  else if (history.state.sheet) history.back(); // Only an original has an address to be opened by.
  else sheet.close();
  // An entry for the sheet shares the visit of the page under it.
  if (history.state.visit === visit) return;
  if (drawn) place.save(drawn);
  [visit, name, query, state, drawn] = [history.state.visit, now.name, now.query, {}, undefined];
  field.blur();
  field.value = name === "search" ? query.q ?? "" : "";
  const section = ["jobs", "memory"].includes(name) ? `#/${name}` : "#/";
  for (const tab of document.querySelectorAll(".top nav a")) tab.ariaCurrent = tab.getAttribute("href") === section ? "page" : null;
  return render();
}

function status(text) {
  if ($("#live").className !== text) Object.assign($("#live"), { className: text, textContent: text });
}

async function listen() {
  if (page.locked) return;
  try {
    const now = await get("pulse", page.live?.length ? { id: page.live } : {});
    status(page.live ? "live" : "");
    $("#tenant").hidden = !now.tenant;
    update($("#tenant bdi"), now.tenant);
    const changed = now.pulse !== pulse;
    pulse = now.pulse;
    if (!page.live || !drawn || !(changed || page.always)) return;
    delete state.data;
    await render();
  } catch (error) {
    pulse = undefined;
    // The key was withdrawn, or a restarted server has a new token.
    if (error.status === 401) draw(failed(error));
    else status("offline");
  }
}

async function poll() {
  // An update would move the row under a click.
  if (!document.hidden && !pressed) await listen();
  setTimeout(poll, page.always ? 3 * POLL_MS : POLL_MS);
}

function signOut() {
  drawn = undefined;
  sessionStorage.clear();
  history.replaceState(null, "", "#/");
  location.reload();
}

function toggleTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("foldline-theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function moveRow(way) {
  const rows = [...main.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + way]?.focus();
}

const go = (to) => (typeof to === "function" ? to() : to && (location.hash = to));
const help = () => show("Keys and terms", () => $("#help-text").content.cloneNode(true));
const KEYS = new Map(Object.entries({
  "/": () => field.select(), "?": help, t: toggleTheme, u: () => go(page.up), j: () => moveRow(1), k: () => moveRow(-1),
}));

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target === field) main.focus({ preventScroll: true });
  const taken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
  const act = page.keys?.[event.key] || KEYS.get(event.key);
  if (taken || event.target.matches("input") || sheet.open || !act) return;
  event.preventDefault();
  // A sheet that has just closed is still going back in the history.
  if (history.state?.sheet) addEventListener("popstate", () => go(act), { once: true });
  else go(act);
});
$("#search").addEventListener("submit", (event) => {
  event.preventDefault();
  const q = field.value.trim();
  const to = (/^m\d{1,9}$/.test(q) && page.follow?.(q)) || link("search", { q, id: name === "search" ? query.id : null });
  if (to !== location.hash) return go(to);
  history.replaceState(null, "", to);
  route();
});
$("#tenant button").addEventListener("click", signOut);
$("#theme").addEventListener("click", toggleTheme);
$("#help").addEventListener("click", help);
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(type, () => (pressed = type === "pointerdown"));
}
addEventListener("popstate", route);
addEventListener("pagehide", () => drawn && place.save(drawn));
addEventListener("storage", () => page.locked && render()); // Another tab opened the link.
history.scrollRestoration = "manual";

const theme = localStorage.getItem("foldline-theme");
if (theme) document.documentElement.dataset.theme = theme;
route().then(poll);
