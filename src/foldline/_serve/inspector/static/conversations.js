// The first page: the totals, and every conversation.

import { whole } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import { card, conversationTable, empty, more, tiles } from "./parts.js";

const PAGE = 50;

export async function conversations(query, state, redraw) {
  let limit = whole(query.rows, PAGE), data = await get("conversations", { limit });
  // New conversations must not push the row that is being read off the end.
  if (data.more && data.count > state.count) {
    query.rows = limit += data.count - state.count;
    data = await get("conversations", { limit });
  }
  state.count = data.count;
  const body = data.count
    ? [
        h("h1.unseen", "Conversations"),
        tiles(data.totals),
        card(as.count(data.count, "conversation"), h("span.dim", "≈ marks an estimate"),
          conversationTable(data.rows),
          data.more && more("Show more", () => redraw({ rows: limit + PAGE }))),
      ]
    : empty("No conversations yet",
        "Point your client at the proxy, or start an agent with ", h("code", "foldline run"),
        ". Its calls appear here as they happen. To see logs that you already have, use ",
        h("code", "foldline replay --inspect"), ".");
  return { title: "Conversations", live: true, body };
}
