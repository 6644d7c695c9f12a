"""The report of a trained study whose names and comments are hostile, also in a real browser."""

import base64
import csv
import html
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from support.browser import browser, cut_off, opened  # noqa: F401
from support.checkpoints import checkpoint
from support.scored import (
    planted_features,
    planted_ratings,
    save_run,
    write_study,
    write_video_split,
)
from support.studies import write_videos

import surg
from surg.evaluate.skill.predictions import true_scores
from surg.evaluate.skill.results import score_runs
from surg.report.charts import label
from surg.report.formats import UNDEFINED
from surg.report.names import Names
from surg.report.skill.about_training import more_videos
from surg.report.skill.sections import skill_sections
from surg.runs.run import Model
from surg.runs.store import RunStore
from surg.train.refits import Refits, refit

TRAINEE = "<b>$\\frac$ Zoë"
RATER = "</td><script>alert('Quill')</script>"
VIDEO = "<img src=x onerror=alert(1)>$"
COMMENT = "Zoë gets 4/5 </table><img src='missing.png' onerror='alert(2)'> {{ 7 * 7 }}"
DIMENSION = '"><svg onload=alert(3)>'


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rng = np.random.default_rng(0)
    ratings, skill = planted_ratings(rng, 8, 3, dimensions=2)
    features = {("net", "ca"): planted_features(rng, ratings, skill, 1, 1).repeat(4, axis=1)}
    swap = {"clip0000": VIDEO, "Person 000": TRAINEE, "Dr Ash": RATER}

    def named(name):
        return swap.get(name, name)

    ratings = replace(
        ratings,
        dimensions=("Flow", DIMENSION),
        rows=tuple(
            replace(
                r, video=named(r.video), rater=named(r.rater), comment="Calm." if at else COMMENT
            )
            for at, r in enumerate(ratings.rows)
        ),
        trainees={named(video): named(name) for video, name in ratings.trainees.items()},
        attempts={named(video): attempt for video, attempt in ratings.attempts.items()},
    )
    folder = write_study(tmp_path_factory.mktemp("Hospital"), ratings, features)
    (folder / "surg.toml").write_text(
        'note = "Synthetic <b>Hospital</b> data"\n[standard]\ntotal = 6'
    )
    surg.train_heads(folder, split="loso", epochs=2, device="cpu")
    surg.evaluate_runs(folder, report=True)
    return folder


def words_of(path):
    """All that a report says, its charts included."""
    page = path.read_text("utf-8")
    chart = r"data:image/svg\+xml;base64,([^\"]+)"
    charts = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(chart, page)]
    drawn = [text for svg in charts for text in svg.itertext()]
    return " ".join([html.unescape(re.sub(chart, "", page)), *drawn])


def test_the_report_opens_with_the_verdict_and_answers_each_question(study):
    words = words_of(study / "report.html")
    assert re.findall("<h2>(.*)</h2>", words) == [
        "Can a model score a new trainee?",
        "The evidence on new trainees",
        "The evidence on next attempts",
        "Results",
        "Predicted and rated scores",
        "How well do the raters agree?",
        "Seen and unseen trainees",
        "Would more videos help?",
        "Each trainee's progress",
        "What does the video add to the comments?",
        "Training curves",
        "Where the key frames fell",
        "What the words mean",
        "How these figures were made",
    ]
    assert "Synthetic <b>Hospital</b> data" in words
    assert "Each of 8 trainees" in words
    assert "1 of the 48 comments" in words
    assert re.findall(r"data:image/(?!svg)", words) == []  # no frames unless asked for


def test_the_first_screen_has_one_error_in_points_and_no_statistics(study):
    page = (study / "report.html").read_text("utf-8")
    first = html.unescape(re.sub("<[^>]+>", " ", page.split("<main>")[1].split("</section>")[0]))
    rows = surg.evaluate_runs(study).to_json()
    (error,) = {r["unseen"]["mae"] for r in rows if (r["head"], r["setting"]) == ("auto", "video")}
    pairs = np.array([row.scores for row in RunStore(study).study.ratings.rows]).reshape(-1, 2, 2)
    apart = np.abs(pairs[:, 0] - pairs[:, 1]).mean()
    large = re.findall(r"<dd><strong>([\d.]+) points", page)
    assert large == [f"{error:.2f}", f"{apart:.2f}"]
    assert "scale of 1 to 5" in first and "pass mark of 6 out of 10" in first
    assert "A known trainee's next attempt?" in first and "0 of 24" in first
    assert not re.search(r"auto|paper|\bnet\b|MSE|squared|p [=<]|interval", first)


@pytest.mark.parametrize(
    ("errors", "answer"),
    [
        ([2, 1, 0.5, 0.49], "Probably not"),  # half of the videos give twice the error
        ([1, 1, 1, 0.8], "Probably:"),
        ([1, 1, 1, [0.1, 1.5, 0.2, 1.6, 0.1, 1.3]], "It is not clear"),
    ],
)
def test_whether_more_videos_would_help_is_read_from_the_curves_end(errors, answer):
    model = Model("skill", "auto", "unseen")
    refits = Refits(model, [5, 10, 15, 20], [np.ones(6) * error for error in errors], None)
    assert next(more_videos(None, refits)).startswith(answer)


def test_the_report_keeps_to_the_model_that_predicts_when_another_is_flawless(study, tmp_path):
    folder = shutil.copytree(study, tmp_path / "study")
    store = RunStore(folder)
    flawless = Model("skill", "flawless", "unseen", setting="video")
    for fold in store.split("skill", "unseen").folds:
        save_run(folder, flawless, fold.number, true_scores(store.study.ratings, fold.test))
    surg.evaluate_runs(folder, report=True)
    words = words_of(folder / "report.html")
    for sentence in ("The answer is about", "These are the scores of", "squares are those of"):
        assert f"{sentence} auto (net, ca)" in words
    assert "<td>flawless</td>" in words and "<strong>0.00 points" not in words


def test_long_names_stay_apart_in_a_legend():
    assert [label(f"Participant 0{at}", 12) for at in (1, 2)] == [" Parti…ant 01", " Parti…ant 02"]


def test_refits_show_a_model_that_only_recognises_people(tmp_path):
    rng = np.random.default_rng(0)
    ratings, _ = planted_ratings(rng, 10, 4, dimensions=1)
    rows = [
        replace(r, scores=(2 + 2 * (int(ratings.trainees[r.video][-1]) % 2),)) for r in ratings.rows
    ]
    faces = rng.normal(size=(10, 200)).repeat(4, axis=0)
    write_study(tmp_path, replace(ratings, rows=rows), {("net", "ca"): faces})
    surg.train_heads(tmp_path, heads=["auto"], split="unseen")
    store = RunStore(tmp_path)
    found = refit(store, [run for run in store.runs if run.model.head == "auto"])
    assert found.sizes == [8, 16, 28, 36]  # 2, 4, 7 and 9 of the other nine trainees
    assert min(np.mean(found.errors, axis=1)) > 0.9  # scores of 2 and 4 have variance 1
    assert found.seen.mean() < 0.5


def test_seen_and_unseen_trainees_are_compared_on_the_same_videos(tmp_path):
    ratings, _ = planted_ratings(np.random.default_rng(0), 5, 2, dimensions=1)
    write_study(tmp_path, ratings, {("net", "ca"): np.eye(10)})
    ids, truth = list(ratings.targets), np.array([*ratings.targets.values()])
    mean = Model("skill", "mean", "unseen", setting="video")
    paper = Model("skill", "paper", "unseen", "net", "ca", "video")
    for model in (mean, paper):
        for fold, of_trainee in enumerate(np.split(truth, 5), 1):  # the first is missed by 1
            save_run(tmp_path, model, fold, of_trainee + fold)
    write_video_split(tmp_path, (ids[2:], ids[1:2], ids[:1]))
    save_run(tmp_path, replace(paper, split="video"), 1, truth[:1] + 0.5)
    store = RunStore(tmp_path)
    sections = skill_sections(score_runs(store, store.runs), None, store, Names())
    gap = {section.title: section for section in sections}["Seen and unseen trainees"].blocks[-1]
    assert gap.rows == [["paper (net, ca)", "video", 1, 0.25, 1, 0.75]]


def test_a_users_models_are_named_in_the_verdict_the_glossary_and_the_curves(tmp_path):
    ratings, _ = planted_ratings(np.random.default_rng(0), 5, 2, dimensions=1)
    write_study(tmp_path, ratings, {("net", "uniform"): np.eye(10)})
    truth = np.array([*ratings.targets.values()])
    mean = Model("skill", "mean", "unseen", setting="video")
    mine = replace(mean, head="mine", backbone="net", sampler="uniform", loss="huber")
    facts = {"curves": {"train_loss": [2, 1], "val_mae": [2, 1]}}
    facts["recipe"] = {"params": {"notes": "/home/zoe"}}
    for fold, of_trainee in enumerate(np.split(truth, 5), 1):
        save_run(tmp_path, mean, fold, np.full((2, 1), 3))
        save_run(tmp_path, mine, fold, of_trainee + 0.2, **facts)
        save_run(tmp_path, replace(mean, head="on-motion"), fold, of_trainee + 0.1, **facts)
    surg.evaluate_runs(tmp_path, report=True, anonymise=True)
    words = words_of(tmp_path / "report-anonymised.html")
    assert "about on-motion, the best" in words and "0.10 points" in words
    assert "for the 2 models tried" in words
    assert "<dt>mine</dt><dd>A model of your own.</dd>" in words and "<dt>paper</dt>" not in words
    assert "<td>mine</td><td>net</td><td>uniform</td><td>huber</td>" in words
    assert words.count("mine (net, uniform, huber)") == 4  # the gains, drawn and listed; two curves
    assert "None" not in words and "on-motion baseline" not in words and "zoe" not in words


def test_anonymised_results_hold_no_name_and_the_key_does(study):
    outputs = {"per_video": study / "scores.csv", "tables": study / "tables"}
    evaluation = surg.evaluate_runs(study, report=True, anonymise=True, **outputs)
    files = [study / "scores.csv", *study.glob("tables/*")]
    shared = words_of(study / "report-anonymised.html") + "".join(
        f.read_text("utf-8") for f in files
    )
    named, key = words_of(study / "report.html"), evaluation.written[-1].read_text("utf-8")
    for name in ["Zoë", "Quill", "Birch", "Person 0", "clip00", "onerror"]:
        assert name in named
        assert name in key
        assert name not in shared + str(evaluation.to_json())
    assert "Hospital" not in shared
    people = re.findall(r"anon-T\d,trainee,Person (\d+)", key)
    assert len(people) == 7
    assert people != sorted(people)
    # Folds are made in the trainees' alphabetical order; shown, they must follow the codes.
    rows = csv.DictReader((study / "scores.csv").read_text("utf-8-sig").splitlines())
    firsts = {}
    for row in rows:
        if (row["model"], row["split"]) == ("mean", "unseen"):
            firsts.setdefault(int(row["fold"]), row["video"])
    assert list(firsts) == [*range(1, 9)]
    assert [*firsts.values()] == sorted(firsts.values())


def test_frames_and_attention_maps_come_on_request(tmp_path):
    write_videos(tmp_path, videos=2)
    (tmp_path / "ratings.csv").write_text("video,Flow\nv0,2\nv1,4\n")
    surg.extract_features(
        tmp_path, ["dinov2"], ["uniform"], weights=checkpoint("dinov2"), device="cpu"
    )
    surg.evaluate_runs(tmp_path, predictions=tmp_path / "ratings.csv", attention=["v1.mp4"])
    words = words_of(tmp_path / "report.html")
    assert re.findall(r'<figcaption>(\w+)</figcaption>.*?"data:image/jpeg', words) == ["v1"]


@pytest.fixture
def page(browser, study):  # noqa: F811
    with opened(browser, study / "report.html") as page:
        yield page


def test_hostile_text_stays_text_and_every_chart_shows(page):
    cells = page.locator("td").all_text_contents()
    assert {TRAINEE, RATER, VIDEO, COMMENT, DIMENSION} <= set(cells)
    assert page.locator("main :is(script, svg, b, td img)").count() == 0
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 5
    assert all(widths)


def test_sorting_and_filters(page):
    table = page.locator(".table", has_text="Video only: loso split, test videos").first

    def column(at):
        cells = table.locator(f"tbody tr:visible td:nth-child({at})").all_text_contents()
        return [cell.split()[0].removesuffix("†") for cell in cells]

    for descending in (False, True):
        table.get_by_role("button", name="Spearman").click()
        cells = column(8)
        figures = [cell for cell in cells if cell != UNDEFINED]
        assert cells[-1] == UNDEFINED and cells[: len(figures)] == figures and len(figures) > 1
        assert figures == sorted(figures, key=float, reverse=descending)
    table.get_by_role("button", name="Head").click()
    assert column(1) == ["auto", "duration", "mean", "paper"]

    table = page.locator(".table", has_text="Progress over attempts")
    table.get_by_role("searchbox").fill("003 PERSON")
    assert column(1) == ["Person"]
    table.get_by_role("searchbox").fill("")
    assert len(column(1)) == 8


def test_a_filter_stays_in_step_after_back(page):
    table = page.locator(".table", has_text="Progress over attempts")
    table.get_by_role("searchbox").fill("003")
    page.goto("about:blank")
    page.go_back()
    page.evaluate("new Promise(requestAnimationFrame)")  # forms are restored after loading
    words = table.get_by_role("searchbox").input_value()
    assert table.locator("tbody tr:visible").count() == {"003": 1, "": 8}[words]


def test_nothing_is_cut_off_and_a_phone_keeps_the_contents_and_each_rows_name(page):
    assert cut_off(page) == {}
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.get_by_role("link", name="Results").is_visible()
    row = page.locator(".table", has_text="by dimension").first.locator("tbody tr").first
    boxes = [cell.bounding_box() for cell in row.locator("td:visible").all()]
    assert len(boxes) == 7 and all(0 <= box["x"] <= 360 - box["width"] for box in boxes)
    assert row.locator("small").count() >= 2  # a table with a filter has intervals too


def test_a_dark_screen_gets_a_dark_page_and_paper_a_light_one_with_the_glossary(page):
    brightness = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(brightness) < 50
    page.emulate_media(media="print")
    assert page.evaluate(brightness) == 255
    assert page.locator("dt", has_text="AUROC").is_visible()
