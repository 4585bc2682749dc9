"""Find text in a history and quote it within a budget, for `recall` and for a new request."""

from foldline._fold.search.chat import for_turn
from foldline._fold.search.index import Index
from foldline._fold.search.passages import page
from foldline._fold.search.ranking import related, search

__all__ = ["Index", "for_turn", "page", "related", "search"]
