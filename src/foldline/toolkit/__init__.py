"""The guards that an agent's harness needs: bounded tools, start-up files, a gauge, subagents."""

from foldline._base.history import Call, Result
from foldline.toolkit._caller import Caller
from foldline.toolkit._gauge import Gauge
from foldline.toolkit._kit import Round, Toolkit
from foldline.toolkit._limits import Limits
from foldline.toolkit._spawn import AgentType
from foldline.toolkit._startup import Startup
from foldline.toolkit._subagents import Report, Subagent, Subagents

__all__ = [
    "AgentType",
    "Call",
    "Caller",
    "Gauge",
    "Limits",
    "Report",
    "Result",
    "Round",
    "Startup",
    "Subagent",
    "Subagents",
    "Toolkit",
]
