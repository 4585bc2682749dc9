"""One request from start to end: prepare, send, serve `recall`, retry on overflow.

An exchange does no network I/O. Whoever drives it only moves its bytes:

    while (body := exchange.next_request()) is not None:
        response = send(body)
        exchange.begin(response.status, response.content_type)
        for chunk in response:
            to_client(exchange.feed(chunk))
            if exchange.heard_all:
                break
        to_client(exchange.conclude())

The client's response starts when `status` is set, with the headers of the upstream's latest.
A `FoldlineError` on the way, the driver's own included, goes to `fail`. The constructor,
`next_request` and `conclude` may wait for the store.
"""

from foldline._engine.exchange.exchange import Exchange
from foldline._engine.exchange.routing import is_relayed, route

__all__ = ["Exchange", "is_relayed", "route"]
