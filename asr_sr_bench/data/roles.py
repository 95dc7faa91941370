"""Who is enrolled and who is an imposter, and which utterances enroll, calibrate and test."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.data.splits import by_id, by_speaker, in_turn, share_of, shuffled
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_DEFAULT_MOST_ENROLLED = 10
_SEPARATE_IMPOSTERS = "Spk10_imposter/"  # how the ids of SpeakerGuard's imposter set start


@dataclass(frozen=True)
class Roles:
    """Three disjoint lists of utterances, each sorted by id, and the speakers behind them.

    Attributes:
        enrolled: for `sv`, the pool that the threshold is calibrated on; speakers who were named come first.
        imposters: empty for `csi_e`.
        same_session: enrolled speakers who are, or for all that the corpus says may be, tested on a session that
            they enrolled from.
    """

    enroll: list[Utterance]
    calibrate: list[Utterance]
    test: list[Utterance]
    enrolled: tuple[str, ...]
    imposters: tuple[str, ...]
    same_session: tuple[str, ...]


def order_speakers(utterances: Sequence[Utterance], seed: int) -> list[str]:
    """Every speaker in a seeded order, genders alternating where known, so that any first N are balanced.

    Speakers that the corpus marks as background come first, and those it gives another role come last.
    """
    ranks: dict[tuple[bool, bool], dict[str, list[str]]] = {}
    for name, group in by_speaker(by_id(utterances)).items():
        roles = {item.role for item in group} - {None}
        rank = ("background" not in roles, bool(roles))  # False comes first
        if name:
            ranks.setdefault(rank, {}).setdefault(group[0].gender or "", []).append(name)
    order: list[str] = []
    for _, genders in sorted(ranks.items()):
        queues = [sorted(genders[key], key=lambda name: derive_seed(seed, "speakers", name)) for key in sorted(genders)]
        order += in_turn(queues)
    return order


class Needs(Protocol):
    """What a task asks of its speakers: imposters if it `rejects`, and one enrolled is enough if it `has_claims`."""

    rejects: bool
    has_claims: bool


def assign_roles(
    utterances: Sequence[Utterance],
    *,
    task: Needs,
    background: Collection[str],
    seed: int,
    speakers: int | None,
    names: Sequence[str] = (),
    utterances_each: int,
    sessions: Literal["across", "within"],
    calibration_share: float,
) -> Roles:
    """Divide checked utterances for an enrolled task. The enrolled speakers' part is the same for every task.

    A speaker who has utterances outside the test split enrolls and calibrates with those first.

    Args:
        background: speakers that trained the model; they are never enrolled or imposters.
        speakers: how many to enroll; None is all that the corpus marks for it, or else half, at most 10.
            Across sessions, that is only those who have another session to be tested on, if two or more have.
        names: the speakers to enroll; for `sv`, those to verify, who join the pool.
        utterances_each: enrollment utterances a speaker. Like `sessions`, unused where the corpus marks them.
        calibration_share: the part of each speaker's other utterances that sets the threshold and is never tested.
    """
    groups = _candidates(utterances, task, background)
    order = [name for name in order_speakers(utterances, seed) if name in groups]
    marked = {role: [name for name in order if _with_role(groups[name], role)] for role in ("enroll", "imposter")}
    least = 2 if calibration_share > 0 else 1  # utterances that an enrolled speaker needs besides the enrollment

    able = marked["enroll"]
    if able:
        default, rule = len(able), "the corpus marks their utterances for enrollment"
    else:
        free = [name for name in order if name not in marked["imposter"]]
        able = [name for name in free if len(groups[name]) >= utterances_each + least]
        default = min(_DEFAULT_MOST_ENROLLED, len(able), max(2, len(free) if marked["imposter"] else len(free) // 2))
        rule = f"they have {utterances_each + least} utterances or more, {utterances_each} of them to enroll"
        if sessions == "across":
            apart = _with_separate_sessions([groups[name] for name in able], utterances_each, least, seed)
            able = list(dict.fromkeys([*apart, *able]))
            if len(apart) >= 2:
                default = min(default, len(apart))
    enrolled = _choose(able, task, speakers, names, default, rule)
    others = marked["imposter"] or [name for name in order if name not in {*enrolled, *marked["enroll"]}]
    imposters = others if task.rejects else []
    _require_enough(task, enrolled, imposters, rule)

    enroll, held, same_session = [], [], []
    for name in enrolled:
        own, rest = _divide(groups[name], utterances_each, least, sessions == "across", seed)
        require(rest, f'Speaker "{name}" has utterances to enroll but none to test. Add some, or leave them out.')
        enroll += own
        held.append(rest)
        if _may_share_a_session(own, rest):
            same_session.append(name)
    strangers = [_with_role(groups[name], "imposter") or groups[name] for name in imposters]
    held += [group for group in strangers if len(group) > 1]
    held.append([group[0] for group in strangers if len(group) == 1])  # these can only be divided among themselves

    calibrate, test = _hold_back(held, calibration_share, seed)
    return Roles(by_id(enroll), calibrate, test, tuple(enrolled), tuple(imposters), tuple(same_session))


def _hold_back(groups: list[list[Utterance]], share: float, seed: int) -> tuple[list[Utterance], list[Utterance]]:
    """The share of each group that calibrates, taken from outside the test split first, and the rest."""
    calibrate, test = [], []
    for group in groups:
        count = min(share_of(len(group), share), len(group) - 1)
        drawn = sorted(shuffled(group, seed, "calibrate"), key=lambda item: item.split == "test")
        calibrate += drawn[:count]
        test += drawn[count:]
    return by_id(calibrate), by_id(test)


def _candidates(
    utterances: Sequence[Utterance], task: Needs, background: Collection[str]
) -> dict[str, list[Utterance]]:
    """The utterances of each speaker who is not background, once the corpus's own roles are found consistent."""
    candidates = {}
    for name, group in by_speaker(by_id(utterances)).items():
        if not name:
            raise UserError(
                f"Enrollment needs each utterance's speaker, and {group[0].path} has none. Put each speaker's files "
                "in a folder of their own, or use a manifest with a speaker column."
            )
        roles = {item.role for item in group if item.role}
        require(
            len(roles) <= 1 or roles == {"enroll", "test"},
            f'Speaker "{name}" has the roles {" and ".join(sorted(roles))}. A speaker is either background, or an '
            "imposter, or enrolled (enroll and test).",
        )
        if name in background or "background" in roles:
            require(
                roles <= {"background"},
                f'Speaker "{name}" trained the model, but the corpus gives them the role {min(roles, default="")}. '
                "Train on other speakers, or take this one out of the corpus.",
            )
            continue
        require(
            roles != {"test"},
            f'Speaker "{name}" has utterances to test but none to enroll. Mark some with the role enroll; for '
            "SpeakerGuard's sets, give the folder that holds both Spk10_enroll and Spk10_test.",
        )
        require(
            task.rejects or all(item.id.startswith(_SEPARATE_IMPOSTERS) for item in _with_role(group, "imposter")),
            f'Speaker "{name}" is an imposter, but csi_e is a closed-set task and cannot reject anyone. Use task=osi '
            "or task=sv, or take the imposters out of the corpus.",
        )
        candidates[name] = group
    return candidates


def _choose(
    able: list[str], task: Needs, count: int | None, names: Sequence[str], default: int, rule: str
) -> list[str]:
    for name in names:
        require(
            name in able,
            f'Speaker "{name}" cannot be enrolled. Those who can did not train the model, and {rule}: {_some(able)}.',
        )
    require(len(set(names)) == len(names), f"A speaker is named twice in {_some(names)}. Name each once.")
    only_named = bool(names) and not task.has_claims
    if count is None:
        count = len(names) if only_named else max(default, len(names))
    fits_names = count == len(names) if only_named else count >= len(names)
    require(fits_names, f"{count} speakers are to be enrolled, but {len(names)} are named.")
    require(
        count <= len(able),
        f"{count} speakers are to be enrolled, but only {len(able)} can be: they did not train the model, and {rule}. "
        "Enroll fewer speakers, or fewer utterances each.",
    )
    return [*names, *(name for name in able if name not in names)][:count]


def _require_enough(task: Needs, enrolled: list[str], imposters: list[str], rule: str) -> None:
    needed = 1 if task.has_claims and imposters else 2
    require(
        len(enrolled) >= needed,
        f"The task needs at least {needed} enrolled here, but has {len(enrolled)}. Speakers can be enrolled if they "
        f"did not train the model and {rule}. Add speakers, train on fewer, or enroll fewer utterances each.",
    )
    require(
        imposters or task.has_claims or not task.rejects,
        "task=osi needs imposters, but every speaker is enrolled or trained the model. Enroll fewer, or add speakers.",
    )


def _with_separate_sessions(groups: list[list[Utterance]], count: int, least: int, seed: int) -> list[str]:
    """The speakers who can enroll from some sessions and be tested on others, as `order_speakers` orders them."""
    apart = [group for group in groups if not _may_share_a_session(*_divide(group, count, least, True, seed))]
    return order_speakers([item for group in apart for item in group], seed)


def _may_share_a_session(enroll: list[Utterance], test: list[Utterance]) -> bool:
    used, tested = {item.session for item in enroll}, {item.session for item in test}
    return bool(used & tested) or None in used | tested


def _divide(
    group: list[Utterance], count: int, least: int, across: bool, seed: int
) -> tuple[list[Utterance], list[Utterance]]:
    """One speaker's enrollment utterances, and those that may calibrate or test."""
    if marked := _with_role(group, "enroll"):
        return marked, _with_role(group, "test") or _with_role(group, None)
    longest = sorted(group, key=lambda item: (-item.samples, item.id))
    if count <= sum(item.split != "test" for item in group) < len(group):
        return _spare_test_split(longest, count, across)
    if across and (sessions := _enrollment_sessions(group, count, least, seed)):
        own = [item for item in longest if item.session in sessions][:count]
        return own, [item for item in group if item.session not in sessions]
    own, rest = longest[:count], longest[count:]
    used = {item.session for item in own}
    beside = [item for item in rest if item.session in used]
    stays_within = not across and len(beside) >= least
    return own, beside if stays_within else rest


def _spare_test_split(longest: list[Utterance], count: int, across: bool) -> tuple[list[Utterance], list[Utterance]]:
    """As `_divide`, enrolling from outside the test split: from other sessions than it has, or else from the same."""
    tested = [item for item in longest if item.split == "test"]
    sessions = {item.session for item in tested}
    spare = [item for item in longest if item.split != "test"]
    spare.sort(key=lambda item: (item.session in sessions) == across)
    own = spare[:count]
    avoided = {item.session for item in own} - {None} if across else set()
    return own, tested + [item for item in spare[count:] if item.session not in avoided]


def _enrollment_sessions(group: list[Utterance], count: int, least: int, seed: int) -> frozenset[str | None]:
    """The sessions that hold `count` utterances with the fewest to spare. Empty unless `least` are left in others."""
    sessions = [item.session for item in group]
    if None in sessions:
        return frozenset()
    by_total: dict[int, frozenset[str | None]] = {0: frozenset()}
    for session in sorted(set(sessions), key=lambda name: derive_seed(seed, "sessions", group[0].speaker, name)):
        size = sessions.count(session)
        by_total = {total + size: chosen | {session} for total, chosen in by_total.items() if total < count} | by_total
    enough = [total for total in by_total if count <= total <= len(group) - least]
    return by_total[min(enough, default=0)]


def _with_role(group: list[Utterance], role: str | None) -> list[Utterance]:
    return [item for item in group if item.role == role]


def _some(names: Sequence[str]) -> str:
    return (", ".join(names[:12]) or "none") + (", ..." if len(names) > 12 else "")
