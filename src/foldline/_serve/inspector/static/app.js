// Routes, live updates and keys.
//
// A page is a function of its query, a state that lasts while the address does, and `redraw`,
// which changes that state. It gives {title, body} and any of {live, always, up, keys, searching}.

import { get, hasKey, setKey, setToken } from "./api.js";
import { call } from "./call.js";
import { conversation } from "./conversation.js";
import { conversations } from "./conversations.js";
import { fill, h } from "./dom.js";
import { jobs, memory } from "./idle.js";
import { empty, link, show } from "./parts.js";
import { search } from "./search.js";

const PAGES = new Map(Object.entries({ "": conversations, conversation, call, search, jobs, memory }));
const POLL_MS = 1000;

const $ = (selector) => document.querySelector(selector);
const main = $("main"), field = $("#search input");
let page = {}, state = {}, query = {}, name = "", latest = 0, pulse, pressed = false;

async function render(arriving = false) {
  const turn = ++latest;
  let next;
  try {
    if (!PAGES.has(name)) throw Object.assign(new Error("There is no such page."), { status: 404 });
    next = await PAGES.get(name)(query, state, (changes) => (Object.assign(state, changes), render()));
  } catch (error) {
    // What is on the screen is worth more than the news that the server has stopped.
    if (!arriving && !error.status) return;
    next = failed(error);
  }
  if (turn !== latest) return;
  page = next;
  document.title = `${page.title} · Foldline`;
  keepingPlace(arriving, () => fill(main, page.body));
}

// A row may share its handle or its address with something above it.
const identity = (element) => `${element.hasAttribute("data-row")} ${element.dataset.key ?? element.getAttribute("href")}`;

/** Focus and scrolling outlive an update, and a control's focus outlives the step that it made. */
function keepingPlace(arriving, change) {
  const focused = main.contains(document.activeElement) && document.activeElement;
  const was = focused && (!arriving || (focused.dataset.key && !focused.hasAttribute("data-row"))) && identity(focused);
  const scrolled = [...main.querySelectorAll("[data-scroll]")].map((each) => [each.dataset.scroll, each.scrollTop]);
  change();
  const again = was && [...main.querySelectorAll("a[href], [data-key]")].find((each) => identity(each) === was);
  if (arriving) scrollTo(0, 0);
  else for (const [key, top] of scrolled) main.querySelector(`[data-scroll="${key}"]`)?.scrollTo(0, top);
  const fallback = arriving && page.searching && !query.q ? field : (arriving || focused) && main;
  (main.querySelector("[data-first]") || again || fallback || null)?.focus({ preventScroll: true });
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
    render(true);
  };
  const body = h("div.empty", h("h2", "This server needs a key"),
    hasKey() ? h("p.error", { role: "alert" }, "That key was refused.") : h("p", "Give one of your tenant's Foldline keys. It stays in this tab."),
    h("form.key-form", { onsubmit }, input, h("button", "Open")));
  return { title: "Key", locked: true, body };
}

function route() {
  const token = location.hash.match(/^#token=(\w+)/);
  if (token) {
    setToken(token[1]);
    history.replaceState(null, "", "#/");
  }
  const [path, rest] = location.hash.replace(/^#\/?/, "").split("?");
  [name, query, state] = [path, Object.fromEntries(new URLSearchParams(rest)), {}];
  $("#sheet").close();
  field.value = query.q ?? "";
  const section = ["jobs", "memory"].includes(name) ? `#/${name}` : "#/";
  for (const tab of document.querySelectorAll(".top nav a")) tab.ariaCurrent = tab.getAttribute("href") === section ? "page" : null;
  return render(true);
}

function status(text) {
  if ($("#live").className !== text) Object.assign($("#live"), { className: text, textContent: text });
}

async function poll() {
  // An update would take away a selection, the button under a click, or the way back from the sheet.
  const busy = pressed || $("#sheet").open || !getSelection().isCollapsed;
  if (!document.hidden && !page.locked && !busy) {
    try {
      const now = (await get("pulse")).pulse;
      status("live");
      if (page.live && (now !== pulse || page.always)) await render();
      pulse = now;
    } catch (error) {
      status("offline");
      if (error.status === 401) await render(); // A restarted server has a new token.
      pulse = undefined;
    }
  }
  setTimeout(poll, page.always ? 3 * POLL_MS : POLL_MS);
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

const go = (hash) => hash && (location.hash = hash);
const help = () => show("Keys and terms", () => $("#help-text").content.cloneNode(true));
const KEYS = new Map(Object.entries({
  "/": () => field.select(), "?": help, t: toggleTheme, u: () => go(page.up), j: () => moveRow(1), k: () => moveRow(-1),
}));

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target === field) main.focus({ preventScroll: true });
  const taken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
  if (taken || event.target.matches("input") || $("#sheet").open) return;
  const act = page.keys?.[event.key] ? () => go(page.keys[event.key]) : KEYS.get(event.key);
  if (act) {
    event.preventDefault();
    act();
  }
});
$("#search").addEventListener("submit", (event) => {
  event.preventDefault();
  const within = name === "search" && query.id ? { id: query.id } : {};
  const to = link("search", { q: field.value.trim(), ...within });
  if (to === location.hash) route();
  else go(to);
});
$("#theme").addEventListener("click", toggleTheme);
$("#help").addEventListener("click", help);
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(type, () => (pressed = type === "pointerdown"));
}
addEventListener("hashchange", route);
addEventListener("storage", () => page.locked && render(true)); // Another tab opened the link.

const theme = localStorage.getItem("foldline-theme");
if (theme) document.documentElement.dataset.theme = theme;
route().then(poll);
