"""How a label says that its item is a spoof, and of which kind."""

from asr_sr_bench.decision import REJECT

ANY_KIND = "spoof"
"""The kind of a spoof whose corpus names none."""
_PREFIX = "(spoof) "


def spoof_label(kind: str) -> str:
    """The label of a spoof of this kind.

    >>> spoof_label("A07"), kind_of(spoof_label("A07")), kind_of("ann")
    ('(spoof) A07', 'A07', '')
    """
    return _PREFIX + kind


def kind_of(label: str | None) -> str:
    """The kind of spoof that a label names. It is empty for any other label."""
    return label.removeprefix(_PREFIX) if label and label.startswith(_PREFIX) else ""


def is_kept_out(label: str | None) -> bool:
    """Whether the right decision is to reject the item, as an imposter's attempt or as a spoof."""
    return label == REJECT or bool(kind_of(label))
