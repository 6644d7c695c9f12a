"""The published splits of the public datasets, and the surgeries that they share.

Cholec80 and CholecT50 number their surgeries alike; Endoscapes2023 has numbers of its own.
"""

CHOLECT50_FOLDS = (
    (79, 2, 51, 6, 25, 14, 66, 23, 50, 111),
    (80, 32, 5, 15, 40, 47, 26, 48, 70, 96),
    (31, 57, 36, 18, 52, 68, 10, 8, 73, 103),
    (42, 29, 60, 27, 65, 75, 22, 49, 12, 110),
    (78, 43, 62, 35, 74, 1, 56, 4, 13, 92),
)

_CHOLECT50_VAL = {8, 12, 29, 50, 78}
_CHOLECT50_TEST = {6, 10, 14, 32, 42, 51, 73, 74, 80, 111}
_CHOLECT50 = {number for fold in CHOLECT50_FOLDS for number in fold}

# The split of the multi-task paper. Its CholecT50 part is the Rendezvous split; its Cholec80 part
# is the usual 40:8:32 less every video that would leak through another dataset.
PAPER_SPLIT = {
    "Cholec80": {
        "train": set(range(1, 41)) - _CHOLECT50_TEST,
        "val": set(range(41, 49)) - _CHOLECT50_TEST,
        "test": {51, 53, 54, 55, 58, 59, 61, 63, 64, 69, 73, 74, 76, 77, 80},
    },
    "CholecT50": {
        "train": _CHOLECT50 - _CHOLECT50_VAL - _CHOLECT50_TEST,
        "val": _CHOLECT50_VAL,
        "test": _CHOLECT50_TEST,
    },
}

# These keep their usual parts under the `surgery` split, which rotates all other datasets.
NEVER_ROTATED = ("Cholec80", "Endoscapes")

# Task -> the dataset, videos and frames of its full test set in that split.
TEST_SETS = {
    "phase": ("Cholec80", 15, 42_098),
    "cvs": ("Endoscapes", 40, 1_799),
    "triplet": ("CholecT50", 10, 21_251),
}

ENDOSCAPES_AS_CHOLEC = {1: 67, 2: 68, 3: 70, 4: 71, 7: 72, 10: 96, 33: 110, 121: 66, 127: 103}


def paper_part(dataset: str, number: int) -> str | None:
    return next((part for part, ids in PAPER_SPLIT[dataset].items() if number in ids), None)


def cholec_surgery(number: int) -> str:
    return f"cholec{number:02d}"
