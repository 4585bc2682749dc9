"""The planner. It is deterministic, and looks things up only through `budget.Sources`."""
