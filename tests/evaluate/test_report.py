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
from playwright.sync_api import sync_playwright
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
from surg.evaluate.skill.results import score_runs
from surg.report.charts import label
from surg.report.formats import UNDEFINED
from surg.report.names import Names
from surg.report.skill.sections import skill_sections
from surg.runs.run import Model
from surg.runs.store import RunStore
from surg.train.refits import refit

TRAINEE = "<b>$\\frac$ Zoë"
RATER = "</td><script>alert('Quill')</script>"
VIDEO = "<img src=x onerror=alert(1)>$"
COMMENT = "Zoë gets 4/5 </table><img src='missing.png' onerror='alert(2)'> {{ 7 * 7 }}"
DIMENSION = '"><svg onload=alert(3)>'
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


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
    (folder / "surg.toml").write_text('note = "Synthetic <b>Hospital</b> data"')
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
        "Results",
        "Predicted and rated scores",
        "How well do the raters agree?",
        "Seen and unseen trainees",
        "Would more videos help?",
        "Each trainee's progress",
        "What does the video add to the comments?",
        "Training curves",
        "Where the key frames fell",
        "How these figures were made",
    ]
    assert "Synthetic <b>Hospital</b> data" in words
    assert "Each of 8 trainees" in words
    assert "1 of the 48 comments" in words
    assert re.findall(r"data:image/(?!svg)", words) == []  # no frames unless asked for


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
    sections = skill_sections(score_runs(store, store.runs), None, store.cache, Names())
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
    assert "The best, on-motion, is off by 0.10" in words and "for the 2 models tried" in words
    assert "<td>mine</td><td>A model of your own.</td>" in words and "<td>paper</td>" not in words
    assert "<td>mine</td><td>net</td><td>uniform</td><td>huber</td><td>video</td>" in words
    assert words.count("mine (net, uniform, huber)") == 3  # the chart of gains, and two of curves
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


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET.split())


@pytest.fixture
def page(browser, study):
    """The open report, which must raise no message or dialog and ask for no other file."""
    page, events, address = browser.new_page(), [], (study / "report.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(str(happened)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert events == [address]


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
        return [cell.split()[0] for cell in cells]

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


def test_nothing_runs_off_a_phone_a_desktop_or_a_printed_page(page):
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for width, media in [(360, "screen"), (1400, "screen"), (700, "print")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
