"""The wording that shows what a sentence does: give a reason, decide, correct, offer, and so on."""

import re

from foldline._fold.activity.digests import sentences

_MOST_RULES, _SENTENCE_WIDTH = 4, 240
_WORDS = {
    "reason": "because since why reason cause caused causes due therefore otherwise so"
    " 因为 原因 由于 导致 所以 根因",
    "decision": "instead rather decided decision chose choose prefer recommend recommended approach"
    " keep leave skip skipped deferred defer intentionally deliberately option tradeoff"
    " 决定 改为 改用 选择 建议 方案 保留",
    "finding": "found bug issue problem root culprit confirmed confirms turns shows reveals missing"
    " broken regression mismatch race leak 发现 问题 确认 缺少",
    "correction": "actually wrong mistake correction misread incorrect wait ruled earlier"
    " 其实 实际上 更正 错了 误",
    "done": "fixed added removed created updated implemented changed renamed moved replaced"
    " resolved done complete completed 修复 完成 添加 新增 删除",
    "shipped": "committed commit pushed merged branch pr released deployed opened 提交 合并 分支",
    "open": "remaining remains still pending blocked blocker next yet todo later follow"
    " uncommitted waiting 尚未 还没 下一步 剩余 待",
    "passing": "pass passes passed passing green clean succeeded 通过 成功",
    "failing": "fail fails failed failing failure error errors panic exception 失败 错误 报错",
    "negation": "not no never don't doesn't can't cannot isn't won't didn't without only 不 没有",
    "contrast": "but however although though unless except while whereas 但 不过",
    "duty": "must should need needs require requires required always 必须 需要 应该",
}
_CUES = {word: cue for cue, listed in _WORDS.items() for word in listed.split()}
_WORD = re.compile(
    "|".join(["[a-z']+", *sorted((w for w in _CUES if not w.isascii()), key=len, reverse=True)])
)
_SHAPES = {
    "intent": re.compile(
        r"^(?:now,? |next,? |first,? )?(?:let me|let's|i'll|i'm |i will)"
        r"|^now \w|^让我|^现在"
    ),
    "offer": re.compile(
        r"want me to|would you like|shall i|let me know"
        r"|if you(?:'d)? (?:want|like)|要不要|需要我"
    ),
    "question": re.compile(r"[?？]\W{0,3}$"),
    "row": re.compile(r"^\|"),
    "code name": re.compile(r"`|\w_\w|\w\(\)"),
    "path": re.compile(r"\w/[\w.-]+\.[a-z]{1,5}\b"),
    "number": re.compile(r"(?<![\w.:/-])\d"),
    "hash": re.compile(r"\b(?=[a-f]{0,6}\d)[\da-f]{7,12}\b"),
    "ticket": re.compile(r"#\d|/(?:pull|issues)/\d"),
    "source line": re.compile(r"^(?:\S{1,200}[:-])?\d+[:\t -]|^[+@]|[{};]$"),
}
_LISTED = re.compile(r"[-*•|]|\d{1,2}[.)、]")
_COMMANDS = {
    "ships": re.compile(
        r"\bgit (?:commit|push|merge|tag|checkout -b|switch -c)|\bgh \w+ (?:cr|me)"
    ),
    "checks": re.compile(r"test|lint|check|build|clippy|vet\b|tsc\b"),
    "looks": re.compile(
        r"^(?:cd \S+ && )?(?:ls|cat|sed|nl|rg|grep|find|head|wc|git (?:diff|show))"
    ),
    "asks github": re.compile(r"\bgh "),
}

# "I don't know" and "我不能理解" are no rules, and in a long chat would crowd out those that are.
RULE = re.compile(
    r"(?<!\bI )(?<!\bthey )\b(?:never(?! mind)|always|do not|don['’]t|must|remember|make sure)\b"
    r"|\b(?:from now on|going forward)\b|(?<![我要能])(?:不要|不能)|不得(?!不)|不准(?![确確])"
    r"|必须|必須|务必|務必|禁止|记住|記住|一律|今[后後]|(?:^|[\s，。：！我你在从從])以[后後]",
    re.IGNORECASE,
)
# A rule that says how long it holds.
LASTING = re.compile(
    r"\b(?:never|always|from now on|going forward|remember)\b|[记記]住|一律|[以今][后後]",
    re.IGNORECASE,
)
FACT = re.compile(
    r"\d{4}-\d\d-\d\d|[$€£¥#]\d|\b[A-Z]{2,}-?\d\d|(?<![\w.:/-])\d[\d,.:]{2,}|\d\s?[%年月日元]",
    re.ASCII,  # In Chinese no space comes before a number.
)
# Words that take something back, by the user or by the model.
RETRACTION = re.compile(
    r"\b(?:stop|no longer|any ?more|never mind|forget (?:that|about|what)"
    r"|(?:scratch|ignore) (?:that|my)"
    r"|take (?:that|it) back|changed my mind|(?:ok|okay|fine) to"
    r"|(?:can|may) \w+.{0,40} (?:now|again)"
    r"|instead|actually|after all|(?:was|were|is) (?:wrong|incorrect|not the)|my mistake|correction"
    r"|ruled out|turn(?:s|ed) out|red herring|real (?:cause|issue|problem|bug))\b"
    r"|别再?|別|不用|不再|取消|算了|改回|可以.{0,12}了|其实|更正|错了",
    re.IGNORECASE,
)


def of_sentence(text: str, tokens: int) -> list[str]:
    lower = text.lower().replace("’", "'")
    found = sorted({_CUES[word] for word in _WORD.findall(lower) if word in _CUES})
    found += [name for name, pattern in _SHAPES.items() if pattern.search(lower)]
    found += ["listed"] * is_listed(text)
    return [*found, f"length {min(max(tokens, 4).bit_length(), 7)}"]


def rules_and_facts(text: str) -> list[str]:
    """The user's sentences that give a rule, or an id, a date or an amount. Code is left out."""
    prose = sentences("\n".join(text[:20_000].split("```")[::2]))
    found = [each for each in prose if (8 if each.isascii() else 4) <= len(each) <= _SENTENCE_WIDTH]
    rules = [each for each in found if is_rule(each)][:_MOST_RULES]
    return [*rules, *filter(FACT.search, found[:40])]


def is_rule(sentence: str) -> bool:
    return RULE.search(sentence) is not None and sentence[-1] not in "?？"


def of_command(command: str) -> list[str]:
    return [name for name, pattern in _COMMANDS.items() if pattern.search(command[:500])]


def is_listed(line: str) -> bool:
    return _LISTED.match(line) is not None
