"""Read the addressee of a Chinese message, with a log-linear model on top of the IRC ranker.

Each candidate has a role in the turn-taking, such as "has just answered the sender". The model
weighs each role against the message's cues, and each typed name by how it is used.
"""

import json
import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import islice

from . import _chinese
from ._features import CandidateFeatures, RankerInput
from ._participants import Participants
from ._ranker import shipped, softmax
from ._text import TokenizedText

Features = dict[str, float]
# A turn that is older than this, in messages or in seconds, is no longer being answered.
_TURN_MESSAGES = 6
_TURN_SECONDS = 300
_CALLS = ("call", "orders", "asks")


def chances(
    candidates: Mapping[str | None, Features], weights: Mapping[str, float]
) -> dict[str | None, float]:
    return softmax(
        {
            id: sum(weights.get(name, 0) * value for name, value in features.items())
            for id, features in candidates.items()
        }
    )


@cache
def shipped_weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads(files(__package__).joinpath("chinese.json").read_bytes())
    return weights


def describe(
    participants: Participants,
    sender: str,
    choice: RankerInput,
    text: TokenizedText,
    bot: str | None,
) -> dict[str | None, Features]:
    uses: dict[str | None, str] = {
        id: _chinese.name_use(text.folded[: typed.span[0]], text.folded[typed.span[1] :])
        for id, typed in choice.typed.items()
    }
    called = [id for id, use in uses.items() if use in _CALLS]
    cues = _cues(choice, text, bot)
    subjects = {
        id: _subject(participants, sender, id, text) for id in choice.candidates if id is not None
    }
    candidates: dict[str | None, Features] = {}
    for id, chance in shipped().chances(choice).items():
        own = choice.candidates[id]
        kind = "group" if id is None else "bot" if id == bot else "member"
        features = candidates[id] = {kind: 1.0}
        if id is not None and id in uses:
            name = "nickname" if choice.typed[id].nickname else "name"
            features |= {f"named {uses[id]}": 1, f"{kind} {name} {uses[id]}": 1}
            if kind == "bot":
                continue  # How its name is used says more than whose turn it is.
        if called:
            # A call settles the matter, whatever follows it. Of namesakes, the latest is meant.
            features["passed over"] = id not in called
            features["called gap"] = math.log(own.gap) / 5 if id in called else 0
            continue
        features[f"{kind} ranker"] = max(math.log(chance), -6) / 2
        if id is None:
            roles = _group_roles(choice)
            features |= {f"group bot {uses[bot]}": 1} if bot in uses else {}
        else:
            roles = _roles(own, choice.setting.own_gap, kind)
            features |= _closeness(own, kind)
            features["subject"] = features[f"{kind} subject"] = subjects[id]
            features["subject behind"] = max(subjects.values()) - subjects[id]
        features |= roles
        for role, size in ({kind: 1.0} | roles).items():
            features |= {f"{role}: {cue}": size for cue in cues}
    return candidates


def _subject(participants: Participants, sender: str, id: str, text: TokenizedText) -> float:
    """How much a message shares with what `id` and the sender have just told each other."""
    terms = (
        term
        for each in islice(participants.utterances, 2 * _TURN_MESSAGES)
        if (each.sender, each.to) in ((id, sender), (id, None), (sender, id))
        for term in each.terms
    )
    shared = _chinese.content_characters(terms) & _chinese.content_characters(text.terms)
    return math.sqrt(min(len(shared), 4))


def _cues(choice: RankerInput, text: TokenizedText, bot: str | None) -> list[str]:
    if _chinese.opening_title(text.folded):
        return ["calls a stranger"]
    cues = _chinese.cues(text.folded)
    members = [own for id, own in choice.candidates.items() if id not in (None, bot)]
    # The sender is in the middle of a talk with a member, and may go back to it.
    engaged = any(min(own.to_gap, own.from_gap) <= _TURN_MESSAGES for own in members)
    shape = {
        "engaged": engaged,
        "asks engaged": engaged and text.asks,
        "asks alone": not engaged and text.asks,
        "asks": text.asks,
        "you alone": not engaged and "you" in cues,
        "short": text.words <= 2.7,
        "long": text.words > 9,
        "same subject": choice.setting.own_overlap > 0.3,
    }
    return cues + [name for name, holds in shape.items() if holds]


def _group_roles(choice: RankerInput) -> Features:
    setting = choice.setting
    fresh = setting.own_pause < _TURN_SECONDS
    roles = {
        "lull": min(max(math.log((setting.silence + 1) / 45), 0), 2.5),
        "joins": not fresh or setting.own_gap > _TURN_MESSAGES,
        "goes on to the group": fresh and setting.own_gap == 1 and max(-setting.own_last_aimed, 0),
    }
    return {role: float(size) for role, size in roles.items() if size}


def _roles(own: CandidateFeatures, own_gap: int, kind: str) -> Features:
    if own.pause > _TURN_SECONDS:
        return {}
    recent = own.gap <= _TURN_MESSAGES
    unanswered = recent and own.spoke_since > 0
    answered = unanswered and own.from_gap < own_gap and own.from_gap <= _TURN_MESSAGES
    roles = {
        "answered": answered and max(own.last_to_sender, 0.5),
        "just answered": answered and own.gap == 1 and own.last_to_sender,
        "answered lately": answered and 0.5 ** (own.pause / 30),
        "answered before": not answered and own.from_gap <= 2 * _TURN_MESSAGES,
        "asked": unanswered and own.last_asks and own.last_to_sender + own.last_to_group,
        "opened": own.open_gap <= _TURN_MESSAGES and own.open_gap < own_gap and 0.85**own.open_gap,
        "left waiting": kind == "member"
        and own.from_gap <= _TURN_MESSAGES
        and own.from_gap < own.to_gap,
        "overheard": own.gap == 1 and own.last_to_other,
        "goes on": not own.spoke_since and own_gap <= 2 and own.sender_last_to,
    }
    held = {role: float(size) for role, size in roles.items() if size}
    # The bot shares each weight with the members, and has one of its own besides.
    return held | {f"bot {role}": size for role, size in held.items() if kind == "bot"}


def _closeness(own: CandidateFeatures, kind: str) -> Features:
    return {
        f"{kind} gap": math.log(min(own.gap, 20)),
        f"{kind} pause": math.log(min(max(own.pause, 10), 900) / 10),
        f"{kind} previous": own.gap == 1,
        f"{kind} partner": min(own.to_weight, 2),
        f"{kind} overlap": min(own.overlap, 2),
        f"{kind} overlap behind": min(own.overlap_behind, 1),
        f"{kind} overlap last": min(own.overlap_last, 2),
    }
