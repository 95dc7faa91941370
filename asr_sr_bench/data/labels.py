"""The spellings of splits, roles, genders, sides and keys, in lower case, each with the value it stands for."""

BONAFIDE, TARGET, NONTARGET, SPOOF = "bonafide", "target", "nontarget", "spoof"

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval"), "test"),
}
ROLES = {
    "background": "background",
    **dict.fromkeys(("enroll", "enrol", "enrollment", "enrolment"), "enroll"),
    "test": "test",
    **dict.fromkeys(("imposter", "impostor", "imposters", "impostors"), "imposter"),
}
GENDERS = {
    **dict.fromkeys(("f", "female", "female_feminine", "woman", "women"), "F"),
    **dict.fromkeys(("m", "male", "male_masculine", "man", "men"), "M"),
}
SIDES = {**dict.fromkeys(("a", "left", "0"), 0), **dict.fromkeys(("b", "right", "1"), 1)}
CLIP_KEYS = {
    **dict.fromkeys(("bonafide", "bona-fide", "bona fide", "bona_fide", "genuine", "real"), BONAFIDE),
    **dict.fromkeys(("spoof", "spoofed", "fake"), SPOOF),
}
TRIAL_KEYS = {
    **dict.fromkeys(("1", "target", "tgt", "true"), TARGET),
    **dict.fromkeys(("0", "nontarget", "non-target", "imp", "impostor", "imposter", "false"), NONTARGET),
    "spoof": SPOOF,
}
KEYS = CLIP_KEYS | {word: TRIAL_KEYS[word] for word in ("target", "nontarget", "non-target")}
"""The words that mean the same in any list. Whether 1 is a spoof or bona fide differs from list to list."""
NO_ATTACK = ("", "-", BONAFIDE)
