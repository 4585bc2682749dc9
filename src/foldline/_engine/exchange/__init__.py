"""One request from start to end: prepare, send, serve `recall`, retry on overflow.

An exchange never calls the upstream itself. Its driver moves the bytes:

    exchange = Exchange.open(core, wire, body, origin)  # None: relay the request untouched
    while (body := exchange.next_request()) is not None:
        response = send(body)
        exchange.begin(response.status, response.content_type)
        for chunk in response:
            to_client(exchange.feed(chunk))
            if exchange.stream_ended:
                break
        to_client(exchange.conclude())

The client's response starts when `status` is set, with the headers of the upstream's latest.
A `FoldlineError` on the way, the driver's own included, goes to `fail`, or to `abandon` if the
client cannot be told. These two, `open`, `next_request` and `conclude` block: on the store, and
perhaps on embeddings, images or an awaited summary.
"""

from foldline._engine.exchange.exchange import BODY_HEADERS, Exchange, route

__all__ = ["BODY_HEADERS", "Exchange", "route"]
