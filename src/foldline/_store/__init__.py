"""Originals and decisions, in an SQLite file or in PostgreSQL. All SQL is in this package."""

from foldline._store.plans import Recorded, Stamp
from foldline._store.store import Conversation, Store

__all__ = ["Conversation", "Recorded", "Stamp", "Store"]
