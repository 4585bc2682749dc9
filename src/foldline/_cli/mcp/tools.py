"""The server's tools, apart from the protocol."""

from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from foldline._base.errors import NotFound
from foldline._base.jsonutil import Json, as_text
from foldline._base.markup import fence, one_line, when
from foldline._base.people import OWNER
from foldline._engine.api import Engine, core_of
from foldline._store import projects, titles
from foldline._wire import WIRES
from foldline._wire.request import read_request
from foldline.memory import Memory, Source
from foldline.memory._people import Memories
from foldline.toolkit import Toolkit
from foldline.toolkit._caller import ScopedCaller
from foldline.toolkit._kit import workspace_of
from foldline.toolkit._tools import as_function

_LISTED = 20
_RECALL = (
    "Bring back the exact text of a conversation in this project, though it was since "
    "folded or cut. Give a handle such as m12 (or m12-m15), or a query to search."
)
_OR_LIST = " With neither, it lists the conversations."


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
        self._engine, self._memory, self._only = engine, memory, conversation
        self._store, self._space = core_of(engine).store, workspace_of(kit)
        # A bound keyword is hidden from the model.
        run = partial(self._recall, conversation=conversation) if conversation else self._recall
        recall = as_function(run, "recall", _RECALL + ("" if conversation else _OR_LIST), True)
        self._functions = self._space.functions | {"recall": recall}
        self.declared = [each.declared for each in self._functions.values()]
        self.declared += Memory.TOOLS if memory else ()

    def call(self, name: str, arguments: Json) -> list[str]:
        """The blocks of a result. A refusal is a `FoldlineError`."""
        space, request, whose = self._space, None, list[str]()
        if self._memory and name not in self._functions:
            source = Source(self._only or "")
            memory = self._memory.of(OWNER, str(space.root), writing=name == "memory_write")
            return [memory.call(name, arguments, source, space.limits.result_tokens)]
        if name == "query" and space.is_handle(as_text(arguments.get("source"))):
            point, whose = self._point_of()
            wire, items, _ = self._store.originals(point)
            request = read_request(WIRES[wire], {WIRES[wire].history_field: items}, False)
        output = self._functions[name](arguments, ScopedCaller(space.root, request=request))
        return output if isinstance(output, list) else [space.shown(output), *whose]

    def _recall(
        self,
        handle: str = "",
        offset: Annotated[int, Field(description="With a handle: the first character.")] = 0,
        query: str = "",
        conversation: Annotated[str, Field(description="Its id. By default, the newest.")] = "",
    ) -> list[str]:
        if not (handle or query or self._only):
            rows = [_row(each) for each in self._newest(_LISTED)]
            return [f"The newest {len(rows)}:\n" + fence("\n".join(rows), "data")]
        point, whose = self._point_of(conversation)
        most = self._space.limits.result_tokens
        text = self._engine.recall(point, query, handle=handle, offset=offset, max_tokens=most)
        return [text, *whose]

    def _point_of(self, name: str = "") -> tuple[str, list[str]]:
        """With no name, the newest, and a block that says which: it may not be the caller's."""
        if self._only:
            return self._only, []
        if not name:
            (sent,) = self._newest(1)
            whose = "That is from the newest conversation:\n" + fence(_row(sent), "data")
            return sent.point, [whose]
        if point := projects.point_of(self._store, self._folders(), name):
            return point, []
        # Another project's conversation gets the same error as one that does not exist.
        raise NotFound(f"{self._space.root} has no conversation or point {name[:40]!r}.")

    def _newest(self, most: int) -> list[projects.ProjectConversation]:
        if found := projects.newest(self._store, self._folders(), most):
            return found
        raise NotFound(
            "No conversation in this server's store is known to have worked in "
            f"{self._space.root}. Start the agent there with `foldline run`, or give this server "
            "--conversation."
        )

    def _folders(self) -> list[str]:
        root = self._space.root
        return [each for each in projects.folders(self._store) if _belongs(Path(each), root)]


def _row(sent: projects.ProjectConversation) -> str:
    opening = one_line(titles.of_message(WIRES[sent.wire].read(sent.opening)), 80)
    return f"{sent.conversation}  {when(sent.updated)}  {sent.length} messages  {opening}"
