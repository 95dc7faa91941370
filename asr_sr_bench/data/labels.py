"""The spellings of splits, roles, genders and a call's sides, in lower case, each with the value it stands for."""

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
