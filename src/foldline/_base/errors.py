"""Every error that Foldline raises, with the HTTP status and error code that the proxy gives it."""


class FoldlineError(Exception):
    """The base of every Foldline error. Its text names the cause."""

    status = 400
    code = "invalid_request"


class Detailed(FoldlineError):
    """An error whose `detail` may quote a conversation, so that it is stored but never logged."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.detail = detail


def in_full(error: FoldlineError) -> str:
    detail = error.detail if isinstance(error, Detailed) else ""
    return f"{error} ({detail})" if detail else str(error)


class TooLarge(FoldlineError):
    status = 413
    code = "request_too_large"


class CannotFit(FoldlineError):
    """What must be sent is larger than the window, whatever is folded."""

    code = "context_length_exceeded"


class Forbidden(FoldlineError):
    status = 403
    code = "forbidden"


class NotFound(FoldlineError):
    status = 404
    code = "not_found"


class Unavailable(FoldlineError):
    """Foldline itself failed. The same request may work later."""

    status = 503
    code = "foldline_unavailable"


class Busy(Unavailable):
    """Another writer is using the target. A job is retried, and no attempt is counted."""


class UpstreamFailed(Detailed):
    status = 502
    code = "upstream_failed"


class Unreachable(UpstreamFailed):
    """No connection could be made, so nothing was sent or spent."""
