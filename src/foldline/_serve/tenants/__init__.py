"""Tenants share nothing: each has a core, a store and a memory folder of its own."""
