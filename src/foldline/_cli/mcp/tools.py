"""The server's tools, apart from the protocol."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from foldline._base.errors import NotFound
from foldline._base.jsonutil import Json, as_text
from foldline._base.markup import fence, one_line, when
from foldline._base.people import OWNER
from foldline._engine.api import Engine, core_of
from foldline._store import Store, projects, titles
from foldline._wire import WIRES
from foldline._wire.base import Tool
from foldline._wire.request import read_request
from foldline.memory import Memory, Source
from foldline.memory._people import Memories
from foldline.toolkit import Toolkit
from foldline.toolkit._caller import ScopedCaller
from foldline.toolkit._kit import workspace_of
from foldline.toolkit._tools import as_function

_Offset = Annotated[int, Field(description="With a handle: the first character.")]
_LISTED = 20
_RECALL = (
    "Bring back the exact text of a conversation in this project, though it was since "
    "folded or cut. Give a handle such as m12 (or m12-m15), or a query to search. "
    "With neither, it lists the conversations."
)


class Project:
    """The stored conversations that worked in one root folder."""

    def __init__(self, store: Store, root: Path) -> None:
        self._store, self._root = store, root

    def newest(self, most: int) -> list[projects.ProjectConversation]:
        if found := projects.newest(self._store, self._folders(), most):
            return found
        raise NotFound(
            f"No conversation in this server's store is known to have worked in {self._root}. "
            "Start the agent there with `foldline run`, or give this server --conversation."
        )

    def point_of(self, name: str) -> str:
        """Another project's conversation gets the same error as one that does not exist."""
        if point := projects.point_of(self._store, self._folders(), name):
            return point
        raise NotFound(f"{self._root} has no conversation or point {name[:40]!r}.")

    def _folders(self) -> list[str]:
        return [each for each in projects.folders(self._store) if _belongs(Path(each), self._root)]


def _belongs(folder: Path, root: Path) -> bool:
    """The root itself, or a folder of the git repository whose top it is."""
    try:
        if not folder.is_absolute():  # A path from another operating system.
            return False
        folder = folder.resolve(strict=True)
        if folder.samefile(root):
            return True
        top = next((up for up in (folder, *folder.parents) if (up / ".git").exists()), None)
        # A git repository at the home folder holds dotfiles, and is not a project.
        return top == root and not Path.home().resolve().is_relative_to(root)
    except (OSError, RuntimeError):  # The folder is gone, or is a symlink loop.
        return False


class McpTools:
    """The server cannot see the client's view, so a repeated read is always answered in full."""

    def __init__(
        self, kit: Toolkit, engine: Engine, memory: Memories | None, conversation: str | None
    ) -> None:
        self._kit, self._engine, self._memory, self._only = kit, engine, memory, conversation
        self._store = core_of(engine).store
        self._project = Project(self._store, kit.root)
        recall = self._recall_own if conversation else self._recall
        described = _RECALL.rpartition(" With neither")[0] if conversation else _RECALL
        self._functions = workspace_of(kit).functions | {
            "recall": as_function(recall, "recall", described, True)
        }
        self.declared = [each.declared for each in self._functions.values()]
        self.declared += [Tool(*each) for each in Memory.TOOLS] if memory else []

    def call(self, name: str, arguments: Json) -> list[str]:
        """The blocks of a result. A refusal is a `FoldlineError`."""
        workspace = workspace_of(self._kit)
        if self._memory and name not in self._functions:
            source = Source(self._only or "")
            memory = self._memory.of(OWNER, str(self._kit.root), writing=name == "memory_write")
            return [memory.call(name, arguments, source, workspace.limits.result_tokens)]
        caller, whose = ScopedCaller(workspace.root), list[str]()
        given = as_text(arguments.get("source"))
        if name == "query" and workspace.is_handle(given):
            conversation, whose = (self._only, []) if self._only else self._newest()
            wire, items, _ = self._store.originals(conversation)
            request = read_request(WIRES[wire], {WIRES[wire].history_field: items}, False)
            caller = ScopedCaller(workspace.root, request=request)
        output = self._functions[name](arguments, caller)
        if isinstance(output, list):
            return output
        return [output.within(workspace.tokens_for(output)), *whose]

    def _recall(
        self,
        handle: str = "",
        offset: _Offset = 0,
        query: str = "",
        conversation: Annotated[str, Field(description="Its id. By default, the newest.")] = "",
    ) -> list[str]:
        if not handle and not query:
            rows = [_row(each) for each in self._project.newest(_LISTED)]
            return [f"The newest {len(rows)}:\n" + fence("\n".join(rows), "data")]
        if conversation:
            return self._read(self._project.point_of(conversation), handle, offset, query)
        point, whose = self._newest()
        return [*self._read(point, handle, offset, query), *whose]

    def _recall_own(
        self,
        handle: str = "",
        offset: _Offset = 0,
        query: str = "",
    ) -> list[str]:
        return self._read(self._only or "", handle, offset, query)

    def _read(self, conversation: str, handle: str, offset: int, query: str) -> list[str]:
        tokens = self._kit.limits.result_tokens
        text = self._engine.recall(
            conversation, query, handle=handle, offset=offset, max_tokens=tokens
        )
        return [text]

    def _newest(self) -> tuple[str, list[str]]:
        """The newest conversation, and a block that names it, as it may not be the caller's."""
        (sent,) = self._project.newest(1)
        return sent.point, ["That is from the newest conversation:\n" + fence(_row(sent), "data")]


def _row(sent: projects.ProjectConversation) -> str:
    opening = one_line(titles.of_message(WIRES[sent.wire].read(sent.opening)), 80)
    return f"{sent.conversation}  {when(sent.updated)}  {sent.length} messages  {opening}"
