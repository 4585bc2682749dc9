// The first page: the totals, and every conversation.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as as from "./format.js";
import { card, conversationTable, empty, more, tiles } from "./parts.js";

const PAGE = 50;

export async function conversations(query, state, redraw) {
  state.limit ??= PAGE;
  const data = await get("conversations", { limit: state.limit });
  const body = data.count
    ? [
        h("h1.unseen", "Conversations"),
        tiles(data.totals),
        card(as.count(data.count, "conversation"), h("span.dim", "≈ marks an estimate"),
          conversationTable(data.rows),
          data.more && more("Show more", () => redraw({ limit: state.limit + PAGE }))),
      ]
    : empty("No conversations yet",
        "Point your client at the proxy, or start an agent with ", h("code", "foldline run"),
        ". Its calls appear here as they happen. To see logs that you already have, use ",
        h("code", "foldline replay --inspect"), ".");
  return { title: "Conversations", live: true, body };
}
