"""The splits of a skill study: drawn without looking at scores, saved once, then only extended."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from surg.errors import SurgError, some, unknown
from surg.files import write_json
from surg.progress import log
from surg.study import placing
from surg.study.model import PARTS, Fold, Ratings, Study
from surg.study.placing import Group, Placement

FORMAT = 1
NAMES = ("trainee", "video", "louo", "loso", "own")
UNSEEN = "unseen"  # every trainee is tested once; it feeds the verdict
UNSEEN_FOLDS = 10
BY_TRAINEE = ("trainee", "louo", UNSEEN)
ROTATING = ("trainee", "video")  # one test part, and validation in turns

Facts = Mapping[str, dict[str, Any]]  # video id -> its content and trainee


class TooSmall(SurgError):
    """The study has too few videos, trainees or attempts for the split."""


def skill_folds(
    study: Study, name: str | None, contents: Mapping[str, str], *, save: bool = True
) -> tuple[str, list[Fold]]:
    """The split's name and its folds over the rated videos in `contents` (id -> checksum)."""
    ratings = study.ratings
    if ratings is None:
        raise SurgError(f"{study.root} has no ratings to split. `surg check` says what is missing.")
    asked = name or study.settings.split.name
    name = asked or ("own" if ratings.parts else "trainee" if ratings.trainees else "video")
    if name not in (*NAMES, UNSEEN):
        raise unknown("split", name, NAMES)
    contents = {video: contents[video] for video in ratings.targets if video in contents}
    _require_column(name, ratings, contents)

    path = study.runs_dir / "splits" / f"{name}.json"
    drawn_with = {"seed": study.settings.seed}
    if name in ROTATING:
        drawn_with |= study.settings.split.model_dump(exclude={"name"})
    fresh: dict[str, Any] = {"settings": drawn_with, "videos": {}, "folds": []}
    saved = _read(path) if path.exists() else fresh
    if saved["settings"] != drawn_with:
        log.warning(f"{path} stays as drawn with {saved['settings']}. Delete it to draw it again.")
    folds = [{video: part for part in PARTS for video in fold[part]} for fold in saved["folds"]]
    _follow_renames(folds, saved["videos"], contents)
    # Videos that have left the study keep their place, so that they and their trainee can return.
    everyone = saved["videos"] | {
        video: {"content": content, "trainee": ratings.trainees.get(video)}
        for video, content in contents.items()
    }
    if name == "own":
        folds, groups = _own(ratings, contents, folds, chosen=bool(asked))
        with_absent = groups
    else:
        groups = _groups({video: everyone[video] for video in contents}, name)
        with_absent = _groups(everyone, name)
    _refuse_leaks(path, folds, groups, ratings.trainees)
    _require_three(name, groups)
    placing.join_groups(folds, groups + with_absent)
    _extend(name, folds, with_absent, everyone, ratings, saved["settings"], path)
    if name not in ROTATING:
        placing.replace_validation(folds, placing.shuffled(groups, saved["settings"]["seed"]))

    present = _present(folds, contents, name, path)
    record = {
        "format": FORMAT,
        "settings": saved["settings"],
        "videos": dict(sorted(everyone.items())),
        "folds": [{part: _videos_in(fold, part) for part in PARTS} for fold in folds],
    }
    if save and record != saved:
        write_json(path, record)
    return name, present


def _groups(videos: Facts, name: str) -> list[Group]:
    people = {video: own["trainee"] for video, own in videos.items() if name in BY_TRAINEE}
    return group_videos({video: own["content"] for video, own in videos.items()}, people)


def group_videos(contents: Mapping[str, str], people: Mapping[str, str]) -> list[Group]:
    """The videos that must stay together: those linked by a person or by identical content."""
    leaders = {video: video for video in contents}

    def leader(video: str) -> str:
        while leaders[video] != video:
            leaders[video] = leaders[leaders[video]]
            video = leaders[video]
        return video

    for links in (contents, people):
        first: dict[str, str] = {}
        for video in contents.keys() & links.keys():
            leaders[leader(video)] = leader(first.setdefault(links[video], video))
    groups = defaultdict(list)
    for video in sorted(contents):
        groups[leader(video)].append(video)
    return [tuple(group) for group in groups.values()]


def _require_column(name: str, ratings: Ratings, contents: Mapping[str, str]) -> None:
    needs: dict[str, tuple[str, Mapping[str, object]]] = {
        **dict.fromkeys(BY_TRAINEE, ("trainee", ratings.trainees)),
        "loso": ("attempt", ratings.attempts),
        "own": ("split", ratings.parts),
    }
    column, known = needs.get(name, ("", contents))
    if lacking := [video for video in contents if video not in known]:
        remedy = f"Fill it in for {some(lacking)}" if known else "Add one"
        raise SurgError(
            f"The '{name}' split needs the sheet's `{column}` column. {remedy}, or choose "
            "another split with --split."
        )


def _read(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_text(encoding="utf-8"))
        if saved["format"] > FORMAT:
            raise SurgError(
                f"{path} has split format {saved['format']}; this surg reads up to {FORMAT}. "
                "Upgrade surg."
            )
        everyone = sorted(
            v for v, own in saved["videos"].items() if {"content", "trainee"} <= {*own}
        )
        listed = [
            sorted(video for part in PARTS for video in fold[part]) for fold in saved["folds"]
        ]
        if "seed" not in saved["settings"] or any(videos != everyone for videos in listed):
            raise ValueError("each fold must list each video once")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SurgError(f"{path} is damaged ({error}). Restore it, or {_redraw(path)}") from None
    return saved


def _redraw(path: Path) -> str:
    return f"delete {path} and train again on a new split."


def _follow_renames(folds: list[Placement], saved: Facts, contents: Mapping[str, str]) -> None:
    """A saved video's content keeps its place under a new name."""
    gone = {own["content"]: video for video, own in saved.items() if video not in contents}
    for video in contents.keys() - saved.keys():
        for fold in folds if contents[video] in gone else ():
            fold[video] = fold[gone[contents[video]]]


def _own(
    ratings: Ratings, contents: Mapping[str, str], saved: list[Placement], chosen: bool
) -> tuple[list[Placement], list[Group]]:
    """The sheet's fold, and the groups from which to take validation if it names none."""
    given = {video: ratings.parts[video] for video in contents}
    if not {"train", "test"} <= {*given.values()}:
        raise TooSmall("The sheet's split column needs both train and test videos. Add them.")
    for copies in group_videos(contents, {}):
        if len({given[video] for video in copies}) > 1:
            raise SurgError(
                f"The sheet's split puts identical copies in different parts: {some(copies)}. "
                "Give them one part, or remove the copies."
            )
    tested = {ratings.trainees.get(video) for video in given if given[video] == "test"}
    others = {ratings.trainees.get(video) for video in given if given[video] != "test"}
    if both := sorted(filter(None, tested & others)):
        message = f"The sheet's split tests on trainees that it also learns from: {some(both)}."
        if not chosen:
            raise SurgError(f"{message} Use --split trainee, or --split own to accept that.")
        log.warning(message)
    before = saved[0] if saved else {}
    if "val" in given.values():
        return [before | given], []
    train = {video: contents[video] for video in given if given[video] == "train"}
    kept = {video: part for video, part in before.items() if (video in train) <= (part != "test")}
    groups = group_videos(train, ratings.trainees)
    groups = groups if len(groups) > 1 else group_videos(train, {})
    return [kept | {video: "test" for video in given if video not in train}], groups


def _refuse_leaks(
    path: Path, folds: list[Placement], groups: list[Group], trainees: Mapping[str, str]
) -> None:
    for group in groups:
        if any(len({fold[video] for video in group if video in fold}) > 1 for fold in folds):
            people = sorted({trainees[video] for video in group if video in trainees})
            whose = f" ({some(people)})" if people else ""
            raise SurgError(
                f"The saved split would now leak: it separates {some(group)}{whose}, which are "
                f"one trainee's or identical copies. Undo that change, or {_redraw(path)}"
            )


def _require_three(name: str, groups: list[Group]) -> None:
    if name not in ("loso", "own") and len(groups) < 3:
        unit = "trainees" if name in BY_TRAINEE else "different videos"
        other = ", or use --split video (it says nothing about new trainees)"
        raise TooSmall(
            f"The '{name}' split needs at least 3 {unit}, one each to train, validate and test; "
            f"this study has {len(groups)} (identical copies count once). "
            f"Rate more{other if name == 'trainee' else ''}."
        )


def _extend(
    name: str,
    folds: list[Placement],
    groups: list[Group],
    everyone: Facts,
    ratings: Ratings,
    settings: dict[str, Any],
    path: Path,
) -> None:
    """Place every group that has no place yet."""
    groups = placing.shuffled(groups, settings["seed"])
    if name in ROTATING:
        placing.cross_validate(folds, groups, settings["folds"], settings["test"])
    elif name == "loso":
        _leave_attempts_out(folds, groups, ratings.attempts, path)
    elif name != "own":
        most = UNSEEN_FOLDS if name == UNSEEN else len(groups) + len(folds)
        in_order = sorted(groups, key=lambda group: _natural(everyone[group[0]]["trainee"]))
        placing.leave_out(folds, in_order if len(groups) <= most else groups, most)
    for number, fold in enumerate(folds, 1):
        placing.take_validation(fold, placing.shuffled(groups, [settings["seed"], number]))


def _leave_attempts_out(
    folds: list[Placement], groups: list[Group], attempts: Mapping[str, int], path: Path
) -> None:
    rounds: dict[int, list[str]] = defaultdict(list)
    for group in groups:
        if known := [attempts[video] for video in group if video in attempts]:
            rounds[min(known)] += group
    if len(rounds) < 2:
        raise TooSmall("The 'loso' split needs at least 2 attempt numbers. Choose another split.")
    for attempt, videos in rounds.items():
        if any(len({fold[v] == "test" for v in videos if v in fold}) > 1 for fold in folds):
            raise SurgError(
                f"The saved split no longer leaves attempt {attempt} out as a whole. "
                f"Undo the change to the attempt numbers, or {_redraw(path)}"
            )
    in_order = [tuple(rounds[attempt]) for attempt in sorted(rounds)]
    placing.leave_out(folds, in_order, len(folds) + len(rounds))


def _natural(name: str) -> tuple[int, str]:
    """Sorts T2 before T10."""
    return (len(name) if name[-1].isdigit() else 0, name.casefold())


def _videos_in(fold: Placement, part: str) -> list[str]:
    return sorted(video for video, own in fold.items() if own == part)


def _present(
    folds: list[Placement], contents: Mapping[str, str], name: str, path: Path
) -> list[Fold]:
    """The folds without the videos that have left the study. Those keep their saved place."""
    present = []
    for number, fold in enumerate(folds, 1):
        fold = {video: fold[video] for video in contents}
        sizes = Counter(fold.values())
        if all(sizes[part] for part in PARTS):
            present.append(Fold(number, *(tuple(_videos_in(fold, part)) for part in PARTS)))
        elif sizes["val" if name in ROTATING else "test"]:  # else the fold's own videos have left
            empty = next(part for part in PARTS if not sizes[part])
            remedy = f", or {_redraw(path)}" if path.exists() else " or choose another split."
            raise TooSmall(
                f"Fold {number} of the '{name}' split has no {empty} video. Rate more{remedy}"
            )
    if not present:
        raise TooSmall(
            f"Only test videos are left of the saved split. Rate more, or {_redraw(path)}"
        )
    return present
