"""The readers of the public workflow datasets, on synthetic data in the released layouts."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from support import datasets as made
from support.caches import fill_cache

from surg.errors import SurgError
from surg.extract.decode import read_frames
from surg.study import open_study
from surg.study.datasets import recognise
from surg.study.workflow import reading
from surg.study.workflow.vocabulary import shipped
from surg.video import Decoding
from surg.workspace import load_study


def study_of(tmp_path, *data, extra=""):
    return open_study(made.write_study(tmp_path / "study", *data, extra=extra))


def errors(study):
    return "\n".join(problem.message for problem in study.problems if not problem.notice)


def notices(study):
    return "\n".join(problem.message for problem in study.problems if problem.notice)


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def three(tmp_path):
    return (
        made.write_cholec80(tmp_path / "data/c80", videos=(1, 51)),
        made.write_endoscapes(tmp_path / "data/endo", train=(4,), steps=3),
        made.write_cholect50(tmp_path / "data/t50", videos=(1, 111)),
    )


def test_the_shipped_table_has_the_110_labels_and_their_prompts():
    phase, cvs, triplet = shipped().values()
    assert [len(task.labels) for task in (phase, cvs, triplet)] == [7, 3, 100]
    assert phase.labels == made.PHASES
    assert phase.prompts[1] == "a photo of the phase Calot Triangle Dissection."
    assert triplet.labels[17] == "grasper,retract,gallbladder"
    assert triplet.prompts[99] == (
        "a photo of the tool irrigator performing the action null verb on the target null target."
    )


def test_three_datasets_make_one_label_space(tmp_path, three):
    assert [recognise(path) for path in three] == ["Cholec80", "Endoscapes2023", "CholecT50"]
    assert recognise(tmp_path / "data") == "Cholec80, CholecT50, Endoscapes2023"
    assert recognise(tmp_path) is None
    study = study_of(tmp_path, *three)
    assert not errors(study)
    labels = study.labels
    assert [(task.name, task.columns) for task in labels.tasks] == [
        ("phase", range(7)), ("cvs", range(7, 10)), ("triplet", range(10, 110)),
    ]  # fmt: skip
    for name, video in study.videos.items():
        assert video.numbers == tuple(labels.videos[name].numbers)
    for second, row in enumerate(labels.videos["VID111"].positives):
        assert row.nonzero()[0].tolist() == [10 + t for t in made.triplets_of(111, second)]
    endoscapes = labels.videos["endoscapes4"]
    assert endoscapes.numbers.tolist() == [1000, 1125, 1250]
    assert endoscapes.positives[:, 7:10].tolist() == [made.criteria_of(4, n) for n in range(3)]
    assert endoscapes.observed.tolist() == [[False, True, False]] * 3
    assert labels.videos["VID01"].surgery == labels.videos["video01"].surgery
    assert endoscapes.surgery == "cholec71"
    assert study_of(tmp_path, tmp_path / "data").labels.fingerprint == labels.fingerprint


def test_a_frame_without_a_triplet_sets_no_class(tmp_path):
    root = made.write_cholect50(tmp_path / "t50", videos=(1,), seconds=3)
    vector = [17, *[-1] * 13, 0]
    frames = {"2": [vector, vector], "0": [[-1] * 15], "1": []}
    edit_json(root / "labels/VID01.json", lambda content: content.update(annotations=frames))
    positives = study_of(tmp_path, root).labels.videos["VID01"].positives
    assert np.argwhere(positives).tolist() == [[2, 17]]


def test_cholect45_gives_the_labels_of_cholect50(tmp_path):
    t50, t45 = (made.write_cholect50(tmp_path / str(t45), (1, 6), t45=t45) for t45 in (False, True))
    assert recognise(t45) == "CholecT45"
    expected = study_of(tmp_path, t50).labels.fingerprint
    assert study_of(tmp_path, t45).labels.fingerprint == expected
    edit(
        t45 / "triplet/VID01.txt",
        lambda text: text.replace(b",", b".0,").replace(b"\n", b"\r\n\r\n"),
    )
    assert study_of(tmp_path, t45).labels.fingerprint == expected
    both = study_of(tmp_path, t45, t50)
    assert both.labels.fingerprint == expected
    assert "Found twice" in notices(both)


def test_phases_of_cholect50_are_optional_and_joined_by_name(tmp_path):
    root = made.write_cholect50(tmp_path / "t50", videos=(1,), seconds=7)
    assert [task.name for task in study_of(tmp_path, root).labels.tasks] == ["triplet"]
    backwards = dict(enumerate(made.T50_PHASES[::-1]))
    edit_json(root / "labels/VID01.json", lambda c: c["categories"].update(phase=backwards))
    study = study_of(tmp_path, root, extra="[workflow]\nphases_from_cholect50 = true")
    assert study.labels.videos["VID01"].positives[:, :7].argmax(1).tolist() == [6, 5, 4, 3, 2, 1, 0]


def test_the_frame_archive_counts_from_one_and_lacks_the_trailing_sample(tmp_path):
    study = study_of(tmp_path, made.write_cholec80(tmp_path / "c80", videos=(3,)))
    rows, video = study.labels.videos["video03"], study.videos["video03"]
    assert rows.numbers.tolist() == list(range(0, 175, 25))
    corners = np.array([np.array(Image.open(file))[0, 0] for file in video.files])
    assert (corners[:, 0] // 30 == rows.positives.argmax(1)).all()
    assert (corners[:, 1] // 8 * 25 == rows.numbers).all()


def test_the_videos_keep_the_trailing_sample_even_with_a_row_more_than_frames(tmp_path):
    root = made.write_cholec80(tmp_path / "c80", videos=(15,), layout="videos", short=(15,))
    study = study_of(tmp_path, root)
    assert not study.problems
    rows = study.labels.videos["video15"]
    assert rows.numbers.tolist() == list(range(0, 176, 25))
    pixels = np.concatenate([f.pixels for f in read_frames(study.videos["video15"], Decoding())])
    assert (pixels[:, 9, 9, 0] / 30).round().tolist() == rows.positives.argmax(1).tolist()

    shutil.rmtree(root / "tool_annotations")
    edit(root / "phase_annotations/video15-phase.txt", lambda text: text[: text.index(b"60\t")])
    with pytest.raises(SurgError, match=r"video15-phase\.txt is cut short"):
        list(read_frames(study_of(tmp_path, root).videos["video15"], Decoding()))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: re.sub(rb"(\d)\t", rb"\1.0 ", text),
        lambda text: text.decode().encode("utf-16"),
        lambda text: text.decode().encode("utf-8-sig"),
        lambda text: text.replace(b"CalotTriangleDissection", b"calot triangle dissection"),
        lambda text: b"\n".join(text.splitlines()[:0:-1]),
        lambda text: b"\n".join(text.splitlines()[1::25]),
    ],
)
def test_phase_files_saved_another_way_give_the_same_labels(tmp_path, change):
    root = made.write_cholec80(tmp_path / "c80", videos=(1,))
    expected = study_of(tmp_path, root).labels.fingerprint
    edit(root / "phase_annotations/video01-phase.txt", change)
    assert study_of(tmp_path, root).labels.fingerprint == expected


PHASE_FILE = "c80/phase_annotations/video01-phase.txt"
RATINGS_FILE = "endo/train/annotation_ds_coco.json"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("t50/videos/VID01/000003.png", None, "000003.png"),
        ("c80/frames/video01/video01_000002.png", None, "video01_000002.png"),
        ("endo/train/4_1250.jpg", None, "4_1250.jpg"),
        (RATINGS_FILE, None, "annotation_ds_coco.json cannot be read"),
        (
            PHASE_FILE,
            lambda t: t.replace(b"\n3\tPreparation", b"\n3\tLunch"),
            "line 5: Unknown phase",
        ),
        (PHASE_FILE, lambda t: t[:-5], "video01-phase.txt, line 177"),
        (PHASE_FILE, lambda t: t[: t.index(b"60\t")], "video01-phase.txt is cut short"),
        (PHASE_FILE, lambda t: t + b"0\tClippingCutting\n", "lists frame 0 twice"),
        (PHASE_FILE, lambda t: t.replace(b"\n3\t", b"\n3.5\t"), "line 5: 3.5 is not a whole"),
        (PHASE_FILE, lambda t: b"", "video01-phase.txt holds no labels"),
        ("t50/labels/VID01.json", lambda t: t[:-40], "VID01.json is cut short"),
        ("t50/labels/VID01.json", lambda t: t.replace(b"[99,", b"[100,"), "VID01.json is not in"),
        ("t50/labels/VID01.json", lambda t: b"[]", "VID01.json is not in"),
        (RATINGS_FILE, lambda t: t[:-9], "annotation_ds_coco.json is cut short"),
        (RATINGS_FILE, lambda t: t.replace(b'"ds"', b'"x"'), "lacks 'ds'"),
        ("endo/train_vids.txt", lambda t: t + b"1.62e+02\n", "endoscapes162 is on both sides"),
    ],
)
def test_a_fault_names_its_file_and_spares_the_other_videos(tmp_path, three, file, change, message):
    path = tmp_path / "data" / file
    edit(path, change) if change else path.unlink()
    study = study_of(tmp_path, *three)
    assert message in errors(study)
    assert {"video51", "VID111", "endoscapes122"} <= study.videos.keys()


@pytest.mark.parametrize("end", [-50, -2 * 202])  # inside a line, and after one
def test_a_cholect45_file_cut_short_is_named(tmp_path, end):
    root = made.write_cholect50(tmp_path / "t45", videos=(1,), t45=True)
    edit(root / "triplet/VID01.txt", lambda text: text[:end])
    message = errors(study_of(tmp_path, root))
    assert "VID01.txt" in message and "cut short" in message


def test_a_label_file_past_the_limit_is_refused_unread(tmp_path):
    root = made.write_cholect50(tmp_path / "t50", videos=(1,))
    with (root / "labels/VID01.json").open("ab") as file:
        file.truncate(reading.MAX_LABEL_BYTES + 1)
    assert "VID01.json is larger than 64 MB" in errors(study_of(tmp_path, root))


def test_stray_and_duplicate_files_change_nothing(tmp_path, three):
    before = study_of(tmp_path, *three)
    t50, frames = three[2], three[2] / "videos/VID01"
    for name in ["000001.jpg", "000001 (1).png", "._000001.png", "Thumbs.db", "000099.png"]:
        (frames / name).write_bytes(b"stray")
    shutil.copy(t50 / "labels/VID01.json", t50 / "labels/VID01 copy.json")
    shutil.copytree(three[1] / "train", three[1] / "all")
    after = study_of(tmp_path, *three)
    assert (after.videos, after.labels.fingerprint) == (before.videos, before.labels.fingerprint)
    assert not errors(after)
    assert "000001 (1).png" in notices(after) and "._" not in notices(after)
    assert "without a label are left out: 1 of VID01" in notices(after)


def test_a_subset_of_the_videos_makes_a_study(tmp_path):
    root = made.write_cholect50(tmp_path / "t50", videos=(1, 2, 6))
    shutil.rmtree(root / "videos/VID02")
    (root / "labels/VID06.json").unlink()
    study = study_of(tmp_path, root)
    assert list(study.labels.videos) == ["VID01"] and not errors(study)
    assert "VID02" in notices(study) and "VID06" in notices(study)


def test_labels_and_cache_are_enough_and_must_name_the_same_frames(tmp_path, three):
    before = study_of(tmp_path, *three)
    fill_cache(before.root, videos=before.videos.values())
    for picture in [*tmp_path.rglob("*.png"), *tmp_path.rglob("*.jpg")]:
        picture.unlink()
    after, _ = load_study(before.root)
    assert not after.videos and not errors(after)
    assert after.labels.fingerprint == before.labels.fingerprint
    edit(tmp_path / "data" / RATINGS_FILE, lambda text: text.replace(b"4_1250", b"4_1275"))
    assert "endoscapes4 name other frames" in errors(load_study(before.root)[0])


def test_a_prompt_can_be_reworded(tmp_path, three):
    before = study_of(tmp_path, *three).labels.prompts
    extra = '[workflow.prompts.phase]\n"clipping cutting" = "clips on a duct."'
    after = study_of(tmp_path, *three, extra=extra).labels.prompts
    assert after == (*before[:2], "clips on a duct.", *before[3:])
    with pytest.raises(SurgError, match=r"workflow\.prompts\.phase.*Unknown phase label 'Clip'"):
        study_of(tmp_path, *three, extra='[workflow.prompts.phase]\nClip = "x"')


def test_an_endless_number_in_a_tool_file_is_passed_over(tmp_path):
    made.write_cholec80(tmp_path, videos=[1], seconds=2)
    (tmp_path / "tool_annotations" / "video01-tool.txt").write_text("9" * 5000)
    assert open_study(tmp_path).labels.videos["video01"].numbers.tolist() == [0, 25]
