"""Whose words a text is, by what it is and not by the role that carried it.

Agents send their own notices, skills and tool results in user messages, and pass on the user's
answers in tool results. Each agent's conventions are rows in the tables below.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from foldline._base import cache, jsonutil
from foldline._base.history import Call, History, Message, Result
from foldline._base.jsonutil import as_dict, as_dicts, as_text

Voice = Literal[
    "user",  # What a person typed or chose.
    "plan",  # A plan that the user approved.
    "skill",  # A skill or a command's prompt, for one piece of work.
    "rules",  # A project's instructions.
    "state",  # What the agent told the model, and holds until it says otherwise.
    "handover",  # The agent's own summary of an earlier conversation.
    "report",  # From a subagent or a background job.
    "output",  # A tool's result.
    "notice",  # Any other text of the agent's.
    "noise",  # Text that means nothing once its turn is over.
]


class Part(NamedTuple):
    voice: Voice
    text: str
    # A later part with the same key replaces this one.
    key: str = ""
    # The question that the user was answering, where a tool asked it.
    question: str = ""


_REMINDER = "system-reminder"
_TAGS: dict[str, Voice] = {
    # Claude Code
    _REMINDER: "notice",
    "task-notification": "report",
    "teammate-message": "report",
    "command-name": "notice",
    "command-message": "notice",
    "command-args": "notice",
    "local-command-caveat": "notice",
    "local-command-stdout": "notice",
    "local-command-stderr": "notice",
    "bash-input": "notice",
    "bash-stdout": "notice",
    "bash-stderr": "notice",
    "ide_opened_file": "notice",
    "ide_selection": "notice",
    "user-prompt-submit-hook": "notice",
    # Codex
    "skill": "skill",
    "user_instructions": "rules",
    "environment_context": "state",
    "app-context": "state",
    "permissions instructions": "state",
    "collaboration_mode": "state",
    "multi_agent_mode": "state",
    "personality_spec": "state",
    "skills_instructions": "state",
    "plugins_instructions": "state",
    "apps_instructions": "state",
    "model_switch": "state",
    "recommended_plugins": "noise",
    "subagent_notification": "report",
    "user_shell_command": "notice",
    "turn_aborted": "notice",
    # Cline and its forks send this with every message, so the tail has the latest.
    "environment_details": "noise",
    "file_content": "output",
    "url_content": "output",
    # OpenHands
    "REPOSITORY_INSTRUCTIONS": "rules",
    "CONVERSATION_INSTRUCTIONS": "rules",
    "REPOSITORY_INFO": "state",
    "RUNTIME_INFORMATION": "state",
    "EXTRA_INFO": "skill",
    # Chat templates, for models without native tool calls
    "tool_response": "output",
    "tool_result": "output",
    "function_results": "output",
}
# A code fence is matched too, so that a tag which the user quotes in one stays theirs.
_OPENING_TAG = re.compile(
    rf"^[ \t]*(?P<fence>`{{3,}})|<(?P<tag>{'|'.join(_TAGS)})(?: [^<>\n]{{0,300}})?>", re.MULTILINE
)
_ANY_TAG = re.compile(r"<(/?)([a-z]+[-_][a-z_-]+)>")

# How a text starts that is no user's from there to its end.
_OPENINGS: tuple[tuple[Voice, str], ...] = (
    ("skill", r"Base directory for this skill:"),  # Claude Code
    ("rules", r"# AGENTS\.md instructions"),  # Codex
    ("state", r"This is the Qwen Code\. We are setting up the context"),  # qwen-code
    ("handover", r"This session is being continued from a previous conversation"),  # Claude Code
    ("handover", r"Another language model started to solve this problem"),  # Codex
    ("handover", r"The conversation history before this point was compacted"),  # pi
    ("output", r"\[\w+(?: for [^\n]{1,500})?\] Result:"),  # Cline
    ("output", r"<returncode>"),  # mini-swe-agent
    ("output", r"(?:OBSERVATION|Observation):\s"),  # SWE-agent, ReAct
    ("output", r"EXECUTION RESULT of \[[^\]\n]{1,100}\]:"),  # OpenHands
    # aider
    ("output", r"Here is the content of https?://\S+:\n"),
    ("output", r"I ran this command:\n+[^\n]+\n+And got this output:"),
    ("output", r"# \d+ SEARCH/REPLACE blocks? failed|I didn't see any properly formatted edits"),
    ("report", r"I have \*added these files to the chat\*|Here are summaries of some files pres"),
    ("notice", r"I committed the changes with git hash \w+ & |I updated the files\.\Z"),
    ("report", r"The following is a summary of a branch that"),  # pi
    # opencode
    ("notice", r"The following tool was executed by the user|Summarize the task tool output above"),
    ("notice", r"Continue if you have next steps(?:, or stop and ask [^\n]*)?\Z"),
    ("notice", r"Approved command prefix saved:"),  # Codex
    ("notice", r"Continue from where you left off\.\Z"),  # Claude Code
    ("notice", r"Read the output file to retrieve|Full transcript available at"),  # Claude Code
    ("notice", r"Caveat: The messages below were|Stop hook feedback:|\[Image: source: "),
    ("notice", r"\[ERROR\] You did not use a tool|\[TASK RESUMPTION\]"),  # Cline
    # Timed prompts, as OpenClaw and other bots send them.
    ("notice", r"(?i:\[(?:heartbeat|cron|scheduled)\b[^\]\n]{0,200}\])|Read HEARTBEAT\.md"),
)
_OPENING = re.compile("|".join(f"({pattern})" for _, pattern in _OPENINGS))
# A person may also write "Observation:". It is a result only after a reply that acts.
_ACTS = re.compile(r"\bAction\b|```|<code>|<\w+[_=]\w+>")
# SWE-agent ends each result with its shell's prompt. So it does the task, which follows no reply.
_SHELL_PROMPT = re.compile(r"\n\(Current directory: [^\n]*\)\nbash-\$\s*\Z")
# pi reports a command that the user ran. A person who pastes one goes on to say something.
_USERS_COMMAND = re.compile(
    r"Ran `[^\n]*`\n(?:```\n.*\n```|\(no output\))(?:\n\n(?:Command exited|[(\[])[^\n]*)?\Z", re.S
)
# opencode puts a file that the user mentions beside their words.
_ATTACHED = re.compile(
    r"(Called the Read tool with the following input: \{[^\n]{0,2000}?\}\s*<(?:path|file)>"
    r".*?(?:</content>|</entries>|</file>|\Z))",
    re.DOTALL,
)
# After the user's words or a result, Cline asks for its to-do list or announces files, with no tag.
_CLINE_TRAILER = re.compile(
    r"^[ \t]*# (?:task_progress (?:RECOMMENDED|CREATION|List \()|TODO LIST UPDATE REQUIRED - )"
    r"|^Files attached by the user:\s*\Z",
    re.M,
)
# Instruction files in these places are somebody else's.
FOREIGN = re.compile(
    r"://|(?:^|[/\\ ])(?:node_modules|vendor|third[_-]?party|(?:site|dist)-packages|\.?venv"
    r"|downloads?|pkg[/\\]mod|\.cargo[/\\]registry)[/\\]",
    re.IGNORECASE,
)
_INTERRUPTED = re.compile(r"\[Request interrupted by user[^\]\n]{0,40}\]")

# What a reminder or a system message is, by how it starts. A key of "" keeps each distinct text.
_NOTICES: tuple[tuple[Voice, str, str], ...] = (
    ("output", "", r"Result of calling the|Called the \w+ tool|Note: \S+ was (?:modified|read)"),
    ("report", "", r"(?:[^\n<]{0,300}\n+){0,3}<task-notification>"),
    ("noise", "", r"The \w+ tools? (?:has|have)n't been used|Whenever you read a file"),
    ("noise", "", r"This is a reminder that your todo list is"),
    ("rules", "claudeMd", r"(?:[^\n]{0,200}\n+)?# claudeMd"),
    ("rules", "", r"Contents of \S{0,200}(?:CLAUDE|AGENTS)\.md"),
    ("rules", "", r"Instructions from: \S+"),  # opencode
    ("state", "plan mode", r"\W*(?:exited |re-entering )?plan mode\b"),
    ("state", "plan mode", r"Your operational mode has changed"),  # opencode
    ("state", "auto mode", r"\W*(?:exited )?auto mode\b"),
    ("state", "date", r"\W*(?:today's date|the date has changed|currentDate)"),
    ("state", "folder", r"[^\n]{0,60}\bworking (?:directory|folder)\b"),
    ("state", "", r"[^\n]{0,120}\b(?:skills|deferred tools|agent types|mode is|output style)\b"),
    ("state", "", r"\W*(?:MCP Server Instructions|Environment\b)|[^\n]{0,120}\battribution\b"),
)
_STEERING = re.compile(
    r"The user sent (?:a new|the following) message(?: while you were working)?:\s*(.+?)"
    r"(?:\n\n(?:IMPORTANT: After completing|Please address this|This is how Claude Code)[^\n]*)?",
    re.DOTALL,
)
# A command that expands to a prompt leads with its message. A local one leads with its name.
_PROMPT_COMMAND = re.compile(
    r"<command-message>[^<]*</command-message>\s*<command-name>/?([^<]*)</command-name>"
    r"(?:\s*<command-args>.*?</command-args>)?",
    re.DOTALL,
)
# Codex's developer message, which a gateway may pass on as a user's. All of it is the agent's.
_CODEX_PREAMBLE = "<permissions instructions>"
_LAUNCHED = re.compile(r"Launching skill: (\S+)")
_SKILL_NAME = re.compile(r"Base directory for this skill: \S*?([^\s/\\]+)[/\\]?\s|<name>([^<]+)<")

_ASKING_TOOLS = re.compile(
    r"(?:\w+_)?ask_?(?:user|followup|human)\w*|request_user_input|question|clarify"
)
_NO_ANSWER = re.compile(
    r"\W*(?:error:|tool_use_error|answers\W*\Z|request_user_input|request interrupted"
    r"|(?:the )?user (?:doesn't|did not|dismissed|declined|rejected|denied|cancell?ed|skipped)"
    r"|(?:tool execution |operation )?(?:aborted|cancell?ed|timed out)(?: by|\W*\Z))",
    re.IGNORECASE,
)
_ANSWER = re.compile(
    r'"([^\n]{1,2000}?)"="(.*?)(?:"(?=, "|\. You can now| user notes:|\.?\s*\Z)|\Z)', re.S
)
_REFUSAL = re.compile(
    r"(?:<tool_use_error>)?The user (?:doesn't want to|rejected|denied)[^\n]{0,400}?"
    r"(?:the user said|following feedback|following reason[^:\n]{0,40}):\s*(.+)",
    re.DOTALL,
)
_PLAN_APPROVED = re.compile(r"User has approved (?:your|the) plan")
_APPROVED_PLAN = re.compile(r"^## Approved Plan[^\n]*\n", re.MULTILINE)
# Cline passes the user's reply on inside a result.
_TEXT_ANSWER = re.compile(
    r"(?:\[(?:ask_followup_question|attempt_completion|plan_mode_respond|TASK RESUMPTION)[^\n]*\n"
    r"|(?:\[[^\n]*\] Result:\n)?The user (?:(?:denied|approved) this operation|has provided feedb))"
    r"(?:[^<]|<response>){0,1500}<(answer|feedback|user_message)>(.*?)</\1>"
    r"(?:[^<]{0,1500}task continuation:\n<user_message>(.*?)</user_message>)?",
    re.DOTALL,
)
_FETCHES = re.compile(r'"ur[li]"|\b(?:curl|wget)\b')
_LONGEST_ANSWER = 50_000


def parts(history: History, index: int) -> tuple[Part, ...]:
    """The parts of a message that is not the model's. A tool's own result is not among them."""
    size = len(history.messages[index].text)
    return cache.get(history.points[index], size, read, history.messages, index)


def read(messages: Sequence[Message], index: int) -> tuple[Part, ...]:
    """As `parts`, without the cache."""
    message = messages[index]
    if message.role == "assistant":
        return ()
    if message.role == "system":
        return (_notice(message.text.strip(), "state"),) if message.text.strip() else ()
    found = [
        part for each in message.results for part in _in_result(each, _call(messages, index, each))
    ]
    if message.text.startswith("Observation:") and not (
        index and _ACTS.search(messages[index - 1].text)
    ):
        return (*found, Part("user", message.text))
    if index and messages[index - 1].role == "assistant" and _SHELL_PROMPT.search(message.text):
        return (*found, Part("output", message.text))
    found += _in_text(message.text, _expanding(messages, index))
    if message.text.startswith(_CODEX_PREAMBLE):
        found = [part._replace(voice="state") if part.voice == "user" else part for part in found]
    return tuple(found)


def users_words(messages: Sequence[Message], index: int) -> str:
    return "\n".join(part.text for part in read(messages, index) if part.voice == "user")


def typed(text: str) -> str:
    """What the user typed of a message's text, as far as that shows without its neighbours."""
    return "\n".join(part.text for part in _in_text(text, "") if part.voice == "user")


def query(text: str) -> str:
    """What the user typed, for a search: without the tagged notes of an unknown client either."""
    if "</" not in (text := typed(text)):
        return text
    kept, position, unclosed = [], 0, set()
    for tag in _ANY_TAG.finditer(text):
        if tag.start() < position or tag[1] or tag[2] in unclosed:
            continue
        closing = f"</{tag[2]}>"
        if (end := text.find(closing, tag.end())) < 0:
            unclosed.add(tag[2])
        else:
            kept.append(text[position : tag.start()])
            position = end + len(closing)
    # A command's arguments are all inside tags.
    return " ".join([*kept, text[position:]]).strip() or _ANY_TAG.sub(" ", text).strip()


def outputs(messages: Sequence[Message], index: int) -> list[str]:
    """What tools, subagents and jobs gave in a message, whichever role carried it."""
    in_text = (part.text for part in read(messages, index) if part.voice in ("output", "report"))
    return [*(result.text for result in messages[index].results), *in_text]


def is_request(history: History, index: int) -> bool:
    """Whether a person speaks in a user message. One that holds only an image counts."""
    message = history.messages[index]
    if message.role != "user":
        return False
    return not message.text.strip() or any(part.voice == "user" for part in parts(history, index))


def is_result(history: History, index: int) -> bool:
    """Whether a message answers a call, which may have been made in plain text."""
    if history.messages[index].role != "user":
        return history.messages[index].role == "tool"
    return any(part.voice == "output" for part in parts(history, index)[:1]) and not is_request(
        history, index
    )


def without_reminders(result: str) -> tuple[str, list[str]]:
    """A result, and the reminders that Claude Code and opencode appended to it."""
    reminders: list[str] = []
    closing, end = f"</{_REMINDER}>", len(result.rstrip())
    while result.endswith(closing, 0, end) and (at := result.rfind(f"<{_REMINDER}>", 0, end)) > 0:
        reminders.insert(0, result[at + len(closing) - 1 : end - len(closing)].strip())
        end = at
        while end and result[end - 1].isspace():
            end -= 1
    return (result[:end] if reminders else result), reminders


def _call(messages: Sequence[Message], index: int, result: Result) -> Call:
    for i in range(index - 1, -1, -1):
        if messages[i].role == "user":
            break
        for call in messages[i].calls:
            if call.id == result.call_id:
                return call
    return Call("", "", "")


def _expanding(messages: Sequence[Message], index: int) -> str:
    """The command or skill whose prompt this message's text is, if there is one."""
    before = messages[index - 1] if index else Message(None, "system")
    for result in messages[index].results or (before.results if not before.text else ()):
        if launched := _LAUNCHED.fullmatch(result.text[:200].strip()):
            return launched[1]
    command = _PROMPT_COMMAND.fullmatch(before.text.strip()) if before.role == "user" else None
    return command[1] if command else ""


def _in_text(text: str, expanding: str) -> Iterator[Part]:
    position = 0
    for start, end, tag in _elements(text):
        if start < position:
            continue
        if _opening(before := text[position:start]) not in (None, "notice"):
            # Tags inside a result or a skill are its own text.
            break
        yield from _untagged(before, expanding)
        if command := _PROMPT_COMMAND.match(text, start):
            yield Part("user", command[0])
            expanding, position = command[1], command.end()
        else:
            yield _tagged(text[start:end], tag)
            position = end
    # A message that is all the user's stays verbatim, spaces included.
    yield from _untagged(text[position:], expanding, whole=not position)


def _elements(text: str) -> Iterator[tuple[int, int, str]]:
    """The known elements that start a line or follow another, outside code fences."""
    position, unclosed = 0, set()
    while match := _OPENING_TAG.search(text, position):
        start, tag = match.start(), match["tag"]
        closing = f"</{tag}>" if tag else f"\n{match['fence']}"
        if tag and text.startswith("\n", match.end()):
            # A block may speak of its own tag in mid-line, as Codex's modes do.
            closing = rf"{closing}(?:(?<=\n{closing})|(?![` .,)\"']))"
        elif tag:
            closing += "(?!`)"
        lead = text[max(start - 20, 0) : start].rstrip(" \t")[-1:]
        placed = not tag or tag == _REMINDER or lead in ("", "\n", ">")
        sought = placed and closing not in unclosed
        if not (end := re.compile(closing).search(text, match.end()) if sought else None):
            unclosed |= {closing} if placed else set()
            position = match.end()
            continue
        position = end.end()
        if tag:
            yield start, position, tag


def _opening(text: str) -> Voice | None:
    match = _OPENING.match(text[:1000].lstrip())
    return _OPENINGS[match.lastindex - 1][0] if match and match.lastindex else None


def _untagged(text: str, expanding: str, *, whole: bool = False) -> Iterator[Part]:
    if interrupted := _INTERRUPTED.match(text.lstrip()):
        yield Part("notice", interrupted[0])
        text, whole = text.lstrip()[interrupted.end() :], False
    # In a message without Cline's tags, that prompt is part of something pasted.
    if not whole and (prompt := _CLINE_TRAILER.search(text)):
        yield from _untagged(text[: prompt.start()], expanding)
        yield Part("noise", text[prompt.start() :].strip())
        return
    if not (stripped := text.strip()):
        return
    voice = _opening(stripped) or ("skill" if expanding else "user")
    if steering := _STEERING.fullmatch(stripped):
        yield Part("user", steering[1])
    elif voice != "user" and (relayed := _relayed(stripped)):
        yield Part("user", relayed)
    elif voice == "user" and _USERS_COMMAND.match(stripped):
        yield Part("notice", stripped)
    elif voice == "user" and (pieces := _ATTACHED.split(stripped))[1:]:
        yield from (Part("user", each.strip()) for each in pieces[::2] if each.strip())
        yield from (Part("report", each) for each in pieces[1::2])
    elif voice == "skill":
        yield Part(voice, stripped, _skill_name(stripped) or expanding.rpartition(":")[2])
    elif voice == "rules":
        yield Part(voice, stripped, stripped[:300].partition("\n")[0])
    else:
        yield Part(voice, text if whole and voice == "user" else stripped)


def _relayed(text: str) -> str:
    match = _TEXT_ANSWER.match(text)
    return "\n".join(each.strip() for each in match.groups()[1:] if each) if match else ""


def _tagged(element: str, tag: str) -> Part:
    voice = _TAGS[tag]
    if tag == _REMINDER:
        return _notice(element.partition(">")[2].rpartition("<")[0].strip(), "notice")
    if voice == "skill":
        return Part(voice, element, _skill_name(element))
    return Part(voice, element, tag if voice in ("state", "rules") else "")


def _skill_name(text: str) -> str:
    match = _SKILL_NAME.search(text[:500] + "\n")
    return (match[1] or match[2]).rpartition(":")[2] if match else ""


def _notice(text: str, otherwise: Voice) -> Part:
    if text.startswith(f"<{_REMINDER}>") and text.count(_REMINDER) == 2:
        text = text.partition(">")[2].rpartition("<")[0].strip()
    if steering := _STEERING.fullmatch(text):
        return Part("user", steering[1])
    for voice, key, pattern in _NOTICES:
        if match := re.match(pattern, text[:1200], re.IGNORECASE):
            if voice == "rules" and not key:
                # The match ends in the file's path.
                return Part("report" if FOREIGN.search(match[0]) else voice, text, match[0])
            return Part(voice, text, key)
    # An agent repeats a notice with new figures or contents, and only the last one holds.
    kind = text[:60].partition(">")[0] if text.startswith("<") else text
    return Part(otherwise, text, re.sub(r"\d[\d,.]*", "#", kind))


def _in_result(result: Result, call: Call) -> Iterator[Part]:
    text, reminders = without_reminders(result.text)
    if refusal := _REFUSAL.match(text[:_LONGEST_ANSWER]):
        reason = refusal[1].partition("\n\nNote: The user's next message")[0]
        yield Part("user", reason.removesuffix("</tool_use_error>").strip())
    elif (relayed := _relayed(text)) and not _FETCHES.search(call.arguments):
        question = as_text(as_dict(jsonutil.parsed(call.arguments)).get("question"))
        yield Part("user", relayed, question=question)
    elif _ASKING_TOOLS.fullmatch(call.name.lower()) and not result.failed:
        yield from _answers(text[:_LONGEST_ANSWER], call)
    elif "plan" in call.name.lower() and _PLAN_APPROVED.match(text):
        # The result has the plan as the user edited it.
        plan = as_text(as_dict(jsonutil.parsed(call.arguments)).get("plan"))
        if plan := [plan, *_APPROVED_PLAN.split(text, 1)[1:]][-1].strip():
            yield Part("plan", plan)
    for reminder in reminders:
        part = _notice(reminder, "notice")
        # A fetched page could end in a forged reminder.
        forgeable = _FETCHES.search(call.arguments) and part.voice in ("user", "rules", "state")
        yield Part("report", reminder) if forgeable else part


def _answers(text: str, call: Call) -> Iterator[Part]:
    arguments = as_dict(jsonutil.parsed(call.arguments))
    asked = as_dicts(arguments.get("questions")) or [arguments]
    questions = [as_text(each.get("question")) for each in asked]
    if answers := as_dict(as_dict(jsonutil.parsed(text)).get("answers")):
        ids = dict(zip((as_text(each.get("id")) for each in asked), questions, strict=True))
        for at, (name, answer) in enumerate(answers.items()):
            question = ids.get(name) or "".join(questions[at : at + 1])
            yield Part("user", "; ".join(jsonutil.strings(answer)), question=question)
    elif text.startswith(("User has answered", "Your questions have been answered")):
        pairs = list(_ANSWER.finditer(text))
        yield from (Part("user", pair[2], question=pair[1]) for pair in pairs)
        # Notes typed beside an option follow in a form of their own.
        if not pairs or " user notes:" in text:
            yield Part("user", text.rpartition(" user notes:")[2].partition(". You can now")[0])
    elif text.strip() and not _NO_ANSWER.match(text[:200]):
        yield Part("user", text.strip(), question=" ".join(questions))
