"""The scene's Chinese word lists: nicknames, the uses of a name, and cues to the kind of remark.

The weights in `chinese.json` are fitted to these: after a change, run training/groups.py again.
"""

import re
from collections.abc import Iterable, Iterator

HAN = re.compile("[\u3400-\u9fff]")
_KANA = re.compile("[\u3041-\u30fa]")

_PREFIXES = "小老阿大"
_TITLES = "哥 姐 叔 姨 总 爷 兄 弟 妹 酱 宝 神 老师 老板 经理 师傅 同学 阿姨 医生 教练"
_TITLE = _TITLES.replace(" ", "|")
_ROLES = "群主|管理员|班长|老板娘?|老师|店长|队长|会长|组长|团长|老大|师傅|学长|学姐|师兄|师姐"
_REMARK = re.compile(r"[(\[【].*")
_AFFIXED = re.compile(f"^[小老阿]?(.+?)(?:{_TITLE})?$")
# Ordinary words that have the shape of a nickname.
_WORDS = re.compile(
    "大[家学小概约量多部哥姐佬神一二三四人号雨风]|小[心时孩学说区号事姐哥米吃组手菜]|老[师板公婆家是大人实子哥]"
    r"|阿姨|[儿孩日房车样本电孙妹女男桌种果叶面包鞋位句]子|[汇精眼]?[总神]|[你我他她这那不的了是一].*"
    r"|([看谢哈好天想试说问等刚常慢明人走来听聊玩吃爸妈宝呵嘿呜多早快太])\1"
)


_FUNCTION = frozenset(
    "的了是我你他她它们这那个一不有在就都也还要吗呢吧啊哈么什怎好可以能会没到去来说和"
)


def content_characters(terms: Iterable[str]) -> set[str]:
    return set(HAN.findall("".join(terms))) - _FUNCTION


def is_chinese(text: str) -> bool:
    return bool(HAN.search(text)) and not _KANA.search(text)


def nicknames(name: str) -> Iterator[str]:
    """What people may call the owner of a name: 张志强 is 老张, 张总, 强哥 or 阿强."""
    for run in re.findall(f"{HAN.pattern}+", _REMARK.sub("", name) or name)[:3]:
        last = run.rpartition("的")[2] or run
        core = _AFFIXED.sub(r"\1", last)
        made = [run[:2], run[:3], last[-2:], last[-3:]] if len(run) > 2 else []
        for letter in core if len(core) <= 3 else core[0] + core[-1]:
            made += [prefix + letter for prefix in _PREFIXES]
            made += [letter + title for title in (*_TITLES.split(), "子", "工", "儿", letter)]
        made += [core[-2:] + title for title in "哥姐"]
        yield from (each for each in made if len(each) > 1 and not _WORDS.fullmatch(each))
    if name[:1].isascii() and name[:1].isalpha():
        yield from (name[0] + title for title in "哥姐总神")


_OPENING_TITLE = re.compile(
    rf"(?:@\S+\s+)?(?:谢谢|多谢)?({_ROLES}|[小老阿]{HAN.pattern}|\w?(?:{_TITLE})|[爸妈]+)"
    r"(?:[,:\s你您]|在[吗不]|$)"
)
_CALL_ME = re.compile(
    r"(?:^|[,。!\s]|大家|你们|可以|以后|就|请)[叫喊]我(\w{2,4}?)(?:就[行好]|即可|吧|[,。!~\s]|$)"
)


def opening_title(text: str) -> str:
    """The form of address that opens a text, such as 群主 or 强哥, whoever it belongs to."""
    title = found[1] if (found := _OPENING_TITLE.match(text)) else ""
    return title if re.fullmatch(f"{_ROLES}|[爸妈]+", title) or not _WORDS.fullmatch(title) else ""


def own_nickname(text: str) -> str:
    """The name in 叫我阿强就行. A request such as 叫我起床 has none."""
    found = _CALL_ME.search(text)
    if not found or re.search("[起一去来上下吃做干的了]", found[1]):
        return ""
    return found[1]


_YOU = "[你您妳](?![们俩])"
_REQUEST = (
    "帮[我忙个]|[给替教陪夸]我|告诉我|提醒|[叫喊]我|请问|麻烦|推荐|翻译|解释|总结|介绍|查询|搜索|生成"
    "|[来讲说写画查搜算放唱编列出抽换发做想起选看猜播报定设记改找念夸骂举造加排掷][一几两十]?"
    r"[个下首张段句份道条篇遍封局]|([查算说讲看想搜评夸教])\1|再[来讲说写给发抽算查]|继续|[换改][成为]"
    "|闭嘴|出来"
)
_QUESTION_WORD = (
    "(?:什么|啥|谁)(?![都也])|怎么|怎样|咋|为何|如何|多[少久远长大高]|几[点号个天岁度时月分楼比]"
    "|[周期]几|哪|干嘛|(?<=\\w\\w)还是(?![不没很挺得要])"
)
QUESTION = rf"{_QUESTION_WORD}|(?P<verb>\w)[不没](?P=verb)(?!错)|[吗嗎呢]\W|{HAN.pattern}[没不]$"
_ASKS = re.compile(f"{_REQUEST}|{QUESTION}|[吗呢?]$")
_GREETING = (
    "(?:谢谢你?|谢[啦了]|多谢|感谢|[你您]好|早[安啊呀]?|[早晚]上好|晚安|嗨|哈喽|hi|hello|喂|辛苦了?"
    "|爱你|拜拜|再见|漂亮|厉害|加油|恭喜)"
)
_BREAK = r"[\s,:、!?。~…]"
_LEAD_IN = re.compile(
    rf"(?:^|{_BREAK})(?:{_GREETING}|那么?|对了|[话我]说|所以|[哎诶欸嘿哇啊哦哈]+|好的?"
    "|请问?|我想问一?下?|麻烦|呼叫|来)?$|[啊呀啦]$"
)
_MAY_I_ASK = re.compile("问[一问]?下?")
# What stands before a name that is the object of a verb or a preposition, or is pointed at.
_OBJECT = re.compile(
    "(?:[问让叫找跟和与给把被比用听连像喊拉逗玩骂夸怪靠信教踢说有替等这那个家们过上]|(?<!不)[对是]"
    "|问一?下|觉得|感觉|发现|以为|不如|调戏|欺负|喜欢|试试|艾特|心疼)$"
)
# What follows a name that is the subject of a comment, whatever else the sentence holds.
_COMMENT = re.compile(
    f"的|[^觉记晓]得|.的|推荐的|..的$|[都在又没不]?[问叫说夸骂比让喊理回]{_YOU}|好像|又|那边|居然"
    "|竟然|果然|该不会|是不是又?[挂坏傻抽卡死掉没被出]|是[谁个真]|去哪|把.*[错漏忘丢]了|.*就好了"
    "|(?:今天|最近)?(?:怎么|咋|为啥|为什么)[又不没还老这了]|这[个么]?(?:机器人|名字|家伙|货)"
)
_ORDER = re.compile(
    f"{_REQUEST}|[我帮请快把别给查]|不要|告诉|[跟向和]大家|[带等救理回骂送借拉]{{1,2}}[我命]"
    r"|好久不见|(?P<twice>\w)(?P=twice)$"
)
# What follows the subject of a comment, where nothing is asked.
_STATEMENT = re.compile(
    "[真太挺也都还就才比被已老总好这刚昨没连能会很最是]|上[次回]|之前|确实|其实|根本|简直|越来越"
    "|每次|有点|不|可以|说|.{1,4}[都很真太挺好不]|.*[了过]"
)
# Characters that end a noun and rarely open a remark: 小红书, 小明星.
_BOUND = re.compile("[书帽星伞衣鞋器园区厂们子儿性化式型款版叠扣磨腾](?![期座])")


def name_use(before: str, after: str) -> str:
    """How a name is used, from the text on each side of it."""
    rest = re.sub("^(?:同学|老师|医生|经理|[哥姐酱啊呀啦])", "", after)
    if before.endswith("@") or (_MAY_I_ASK.fullmatch(before) and re.match(_BREAK, rest)):
        return "call"
    if _BOUND.match(after):
        return "word"
    if _LEAD_IN.search(before):
        return _opening_use(rest)
    if _OBJECT.search(before):
        return "about"
    if re.search(r"\w", rest):
        return "call" if re.match(_YOU, rest) else "inside"
    if re.search(_TO_GROUP, before):
        return "about"
    calls = _ASKS.search(before) or re.search(f"{_YOU}|一下|([吧了呗]|{_GREETING})$", before)
    return "call" if calls else "closes"


def _opening_use(rest: str) -> str:
    if re.search(r"(?<!其)它|^\W*[他她](?!们|.*[你您])", rest) and not _ASKS.search(rest):
        return "comment"
    if re.match(rf"\W*$|{_BREAK}|{_YOU}|{_GREETING}$|在[吗不么嘛]", rest):
        return "call"
    clause = re.split("[,。!]", rest)[0]
    if _COMMENT.match(clause):
        return "comment"
    if _ORDER.match(clause) or re.match(f"[^,]*(?<![比跟和给陪帮]){_YOU}|.*谢谢?你", rest):
        return "orders"
    if re.search(_TO_GROUP, rest):
        return "comment"
    if re.match("(?:[能会是](?!不[能会])|不[能会]|可以)(?!.*[帮给教陪个])", clause):
        # 小折能订票吗 may as well be put to the others.
        return "wonders" if _ASKS.search(clause) else "comment"
    if _ASKS.search(clause) and not re.match(
        "上[次回]|每次|.*把.*了$|.*(?:推荐|翻译|总结)(?:的|得)", clause
    ):
        return "asks"
    return "comment" if _STATEMENT.match(clause) else "opens"


_CUES = {
    "everyone": "大家|各位|你们|你俩|诸位|大伙|[弟妹人友学志佬伴子居长]们|全体|群里|通知"
    "|集合|接龙|举手|扣1|^都[^行可是]|,都|说一声|散了",
    "anyone": "有人|有没有(?:人|[大懂会一要想])|有大[佬神]|有[^没别其].*的[吗没]|哪位"
    "|还有谁|来个人|谁[有能来要会知在去想家帮还把跟给写用]|人呢|^求|约[吗不]|[去用买看吃]过的",
    "plans": "要不|还.{1,3}(?:吗|不.?)$|来不来|去不去|来着|算我|转我"
    "|[你您](?:家|那|上次|几点|们公司)",
    "lookup": "怎么[算做说办回写用弄读走去]|多[少久远大]|是[什啥]|[什啥]么?意思|区别|为[什啥]|如何"
    "|[能要该].+[吗不]$|可以.*吗|有用吗|算不算",
    "which": "^(?:那|这|哪)[个种些款家本部首]|它|刚才|你说的",
    "we": "咱|我们|一起",
    "you": _YOU,
    "third": "(?<!其)[他她它]|这个?(?:bot|ai|玩意|货|家伙)|机器人|人工智障",
    "request": _REQUEST,
    "what": _QUESTION_WORD,
    "more": r"^(?:那(?![我就个])|还有|再|然后|如果|要是|换|继续|具体|详细|顺便|下一|为什么|为啥)"
    r"|呢\W*$|别的|其他|第.[个种条版]|[一短长单细]点的?\W*$",
    "thanks": "谢|感恩|thx|3q|辛苦|爱你|厉害|不错|真棒",
    "understood": "^(?:[哦噢喔]|原来如此|这样啊)|懂了|明白|知道了|了解|学到了|晓得",
    "yes": "^(?:好[的嘞呀啊吧滴哒]|收到|ok|嗯|可以|没问题|是[的啊]|对[啊的呀]|确实|同意|行吧"
    r"|\+?1$|[好行对是成要有去来](?:\W|$))",
    "no": "^(?:不[是对行用要好了会能]|没|算了|别|错|太.{1,3}了)|还是[不没]|不[行对到懂]|报错|过了$",
    "laugh": r"哈哈|笑死|hh|233|^草|^6+$|😂|🤣|绷不住|xswl|乐了",
    "exclaims": "卧槽|我靠|我去$|救命|完[了蛋]|天[哪啊呐]|绝了|离谱|好家伙|呜呜|啊啊|无语|唉"
    "|[累困饿热冷烦气贵吓]死|^好[困累饿烦无想期]",
    "me": "^(?:那|好|行)?,?我",
    "me_too": "我也|我家也|俺也|带我|算我|加我|我来|我有|我要",
    "new_subject": "^(?:话说|对了|说起来|今[天晚]|明[天早]|[晚早]上|[中下]午|刚|最近|周|终于|突然)",
    "leaves": "^早|早上好|早安|晚安|再见|拜拜|[睡下溜撤走]了|先[走去撤]|下班|我去.+了|去$",
    "advice": "试试|建议|记得|最好|应该|可以.|就行|吧$|呗|别.",
    "done": "[了啦啊]\\W*$",
    "media": r"^\[.{1,4}\]|^\W+$",
}
_TO_GROUP = f"{_CUES['everyone']}|{_CUES['anyone']}"
_PATTERNS = {name: re.compile(pattern) for name, pattern in _CUES.items()}


def cues(text: str) -> list[str]:
    return [name for name, pattern in _PATTERNS.items() if pattern.search(text)]
