"""The manual cannot drift from the code: its references, examples, command lines and links."""

import json
import re
import shlex
import tomllib
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from foldline._base.settings import Settings, validate
from scripts import reference, surface
from tests.fake import Provider, Say, serving

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("integrations/*/*.md")])
COMMANDS = dict(surface.commands())
# These pages' Python needs more than a provider, or has its output checked.
RUN_ELSEWHERE = {
    "images.md": "images/test_manual.py",
    "memory.md": "memory/test_conversations.py",
    "recipes.md": "real/test_recipes.py",
    "scene.md": "scene/test_docs.py",
    "toolkit.md": "toolkit/test_manual.py",
}


@cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse((DOCS / page).read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def fenced(page, *languages):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info in languages]


def examples(page, language):
    found = fenced(page, language)
    assert found
    return found


def each_page(test):
    return pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(ROOT)))(test)


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_references_are_fresh(name):
    assert (DOCS / name).read_text("utf-8") == reference.PAGES[name](), "Run `make docs`."


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_whole(name):
    command = COMMANDS[name]
    assert all(parameter.help for parameter in command.params)
    inner = getattr(command, "commands", {})
    # What is left of an 80-column terminal beside the longest name.
    room = 72 - max(map(len, inner), default=0)
    cut = [word for word, each in inner.items() if each.get_short_help_str(room).endswith("...")]
    assert not cut, f"A command's first sentence has room for {room} characters."


def test_a_flag_is_spelt_the_same_in_every_command():
    forms = {}
    for command in COMMANDS.values():
        for flag in filter(surface.is_flag, command.params):
            forms.setdefault(flag.opts[0], set()).add((flag.metavar, flag.is_flag))
    assert not {name: found for name, found in forms.items() if len(found) > 1}


@each_page
def test_the_examples_run_or_are_valid(page, monkeypatch, tmp_path):
    for example in fenced(page, "toml"):
        validate(tomllib.loads(example))
    for example in fenced(page, "json"):
        json.loads(example)
    if page.name in RUN_ELSEWHERE:
        assert page.name in (ROOT / "tests" / RUN_ELSEWHERE[page.name]).read_text("utf-8")
    elif found := fenced(page, "python"):
        monkeypatch.chdir(tmp_path)
        with serving(Provider(lambda seen: Say("Hello."))) as url:
            for provider in ("OPENAI", "ANTHROPIC"):
                monkeypatch.setenv(f"{provider}_API_KEY", "none")
                monkeypatch.setenv(f"{provider}_BASE_URL", url)
            for example in found:
                exec(example, {})


def calls(program, code):
    """The words after each use of a program in some shell code, up to a pipe or the like."""
    start = rf"(?:^|[|;&] |^\$ |^ExecStart=)\s*(?:\w+=\S+ )*(?:\S*/)?{program} (.*)"
    for line in re.findall(start, code.replace("\\\n", " "), re.MULTILINE):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(takewhile(lambda word: word[:1] not in set("|&;<>"), words))


def check_call(words, *, whole):
    """A mention or a synopsis need only name real things. A whole line must also parse."""
    name = "foldline"
    while words and hasattr(COMMANDS[name], "commands") and words[0][0].islower():
        name = f"{name} {words.pop(0)}"
        assert name in COMMANDS, f"There is no command `{name}`."
    flags = {"-h", "--help", *(flag for each in COMMANDS[name].params for flag in each.opts)}
    for word in takewhile("--".__ne__, words):
        if flag := re.match(r"\[?(--?[a-z][\w-]*)", word):
            assert flag[1] in flags, f"`{name}` has no flag {flag[1]}."
    if whole and not any(word.startswith(("[", "--help", "--version")) for word in words):
        given = COMMANDS[name].make_context(name, words).params
        # In capitals, a word stands for the reader's own value.
        values = {key: value for key, value in given.items() if isinstance(value, str)}
        validate(
            {k: v for k, v in values.items() if k in Settings.model_fields and not v.isupper()}
        )


@each_page
def test_command_lines_name_real_commands_flags_and_variables(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
    for token in tokens(page):
        if token.type == "code_inline" or (
            token.type == "fence" and token.info in ("sh", "ini", "")
        ):
            for words in calls("foldline", token.content):
                check_call(words, whole=token.info == "sh")
            for name in re.findall(r"\bFOLDLINE_(\w+)", token.content):
                assert name.lower() in Settings.model_fields, f"There is no setting {name.lower()}."
            if token.info == "sh":
                assert all(words[0] in targets for words in calls("make", token.content))


@pytest.mark.parametrize(
    "line",
    [
        "foldline serv",
        "foldline memory lgo",
        "A=1 .venv/bin/foldline serve --windows 32k | cat",
        "foldline replay FILE [--shwo N]",
        "foldline serve --mode fast",
        "foldline list \\\n  extra",
        "cd here && foldline compact",
    ],
)
def test_a_wrong_command_line_is_noticed(line):
    [words] = calls("foldline", line)
    with pytest.raises(Exception, match=r"no command|no flag|Bad setting|extra|Missing"):
        check_call(words, whole=True)


def anchors(page):
    """As GitHub makes them."""
    found = []
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            found.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {f"{a}-{n}" if (n := found[:i].count(a)) else a for i, a in enumerate(found)}


def links(page):
    for token in tokens(page):
        if token.type in ("link_open", "image"):
            yield token.attrs.get("href") or token.attrs["src"]
        elif token.type in ("html_block", "html_inline"):
            yield from re.findall(r'(?:href|src|srcset)="([^"]+)"', token.content)


def leads_somewhere(page, link):
    parts = urlsplit(link)
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if parts.scheme or not target.exists():
        return bool(parts.scheme)
    return not parts.fragment or unquote(parts.fragment) in anchors(target)


@each_page
def test_every_link_leads_somewhere(page):
    assert not [link for link in links(page) if not leads_somewhere(page, link)]


def test_every_page_is_linked_from_a_readme():
    readmes = [page for page in PAGES if page.name == "README.md"]
    linked = {(p.parent / urlsplit(link).path).resolve() for p in readmes for link in links(p)}
    assert not [page.name for page in DOCS.rglob("*.md") if page.resolve() not in linked]


@each_page
def test_the_source_files_that_are_named_exist(page):
    ours = r"(_[a-z]\w*|tests|benchmarks|examples|scripts|training)(/[\w./-]*|\.py)"
    names = [t.content for t in tokens(page) if t.type == "code_inline"]
    homes = ROOT, ROOT / "src/foldline"
    paths = [name for name in names if re.fullmatch(ours, name)]
    assert not [path for path in paths if not any((home / path).exists() for home in homes)]
