// The reader's place, which is the scrolling and the focus, through updates, Back and reloads.

const main = document.querySelector("main");
const all = (selector) => [...main.querySelectorAll(selector)];
const top = (element) => element.getBoundingClientRect().top;
const focused = () => (main.contains(document.activeElement) && document.activeElement !== main ? document.activeElement : null);
// A page that arrives late must not interrupt someone who is typing a search.
const focus = (element) => document.activeElement.closest("#search") || element.focus({ preventScroll: true });

// A row may share its handle or its address with something above it.
const identity = (element) => `${element.hasAttribute("data-row")} ${element.dataset.key ?? element.getAttribute("href")}`;
const find = (wanted) => all("a[href], [data-key]").find((each) => identity(each) === wanted);

function inSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** Make a change, and leave what is being read where it was on the screen. */
export function holding(change) {
  const active = focused(), was = active && identity(active), selection = getSelection();
  const read = [active, !selection.isCollapsed && selection.anchorNode.parentElement]
    .filter((each) => each && main.contains(each) && !each.closest("aside") && inSight(each));
  const below = all(":scope > :not(aside), tr, .side-by-side").filter((each) => top(each) >= 0 && inSight(each));
  const anchors = [...read, ...below].map((each) => {
    const pane = each.parentElement.closest("[data-scroll]");
    return [each, top(each), pane, pane && top(pane)];
  });
  change();
  if (active && document.activeElement !== active) focus(active.isConnected ? active : find(was) ?? main);
  const [anchor, before, pane, paneBefore] = anchors.find(([each]) => each.isConnected) ?? [];
  if (pane) scrollBy(0, top(pane) - paneBefore);
  if (anchor) (pane ?? window).scrollBy(0, top(anchor) - before);
}

/** Draw a new page. A control that made the step, such as "Next call", keeps the focus. */
export function arriving(change) {
  const active = focused(), was = active?.matches("[data-key]:not([data-row])") && identity(active);
  change();
  scrollTo(0, 0);
  focus(main.querySelector("[data-first]") || (was && find(was)) || main.querySelector("[data-row][data-reveal]") || main);
}

/** Bring what is marked `data-reveal` into sight: each in its pane, and the first in the window. */
export function reveal(block) {
  const marked = all("[data-reveal]");
  for (const pane of all("[data-scroll]")) {
    const first = marked.find((each) => pane.contains(each));
    const offset = first ? top(first) - top(pane) : 0;
    if (offset < 0 || offset + first?.offsetHeight > pane.clientHeight) {
      pane.scrollBy(0, offset - Math.max(pane.clientHeight - first.offsetHeight, 0) / 3);
    }
  }
  const first = marked.find((each) => !each.closest("aside"));
  (first?.closest(".side-by-side") ?? first)?.scrollIntoView({ block });
}

/** `visit` names an entry of the tab's history. */
export function save(visit) {
  const active = focused();
  sessionStorage.setItem(`foldline-place ${visit}`, JSON.stringify({
    y: scrollY,
    panes: all("[data-scroll]").map((each) => [each.dataset.scroll, each.scrollTop]),
    active: active && identity(active),
    offset: active && inSight(active) ? top(active) : null,
  }));
}

/** Says whether the visit had a place. Rows may have been added above it since. */
export function restore(visit) {
  const place = JSON.parse(sessionStorage.getItem(`foldline-place ${visit}`));
  if (!place) return false;
  for (const [key, offset] of place.panes) main.querySelector(`[data-scroll="${key}"]`)?.scrollTo(0, offset);
  scrollTo(0, place.y);
  const active = find(place.active);
  if (active) focus(active);
  if (active && place.offset != null) scrollBy(0, top(active) - place.offset);
  return true;
}
