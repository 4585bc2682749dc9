"""Find text in a history and quote it within a budget, for `recall` and for the brief."""

from foldline._fold.search.passages import page
from foldline._fold.search.ranking import related, search

__all__ = ["page", "related", "search"]
