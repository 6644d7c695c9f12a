"""Every verdict, long names and Cholec's label sets, drawn in a browser at every width."""

from dataclasses import replace

import numpy as np
import pytest
from support.browser import browser, cut_off, opened  # noqa: F401
from support.caches import fill_cache
from support.recognised import labels_of, results_of
from support.scored import cross_fitted, planted_features, planted_ratings

from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.verdict import Obstacle, Verdict, judge
from surg.evaluate.workflow.labels import LabelGraph
from surg.report.formats import UNDEFINED
from surg.report.names import Names
from surg.report.page import render
from surg.report.parts import Section
from surg.report.skill.about_models import declined, grounds
from surg.report.skill.first_screen import first_screen
from surg.report.skill.progress import progress
from surg.report.workflow.sections import workflow_sections
from surg.runs.model_file import Declined
from surg.study.workflow.vocabulary import shipped

LONG = "Maria_de_los_Ángeles_Wolfeschlegelsteinhausenbergerdorff_2026-03-02_capture"


def every_verdict():
    """Results, by how their headline starts or ends."""
    rng = np.random.default_rng(1)
    ratings, skill = planted_ratings(rng, 6, 3)
    ratings = replace(ratings, trainees={v: LONG + name for v, name in ratings.trainees.items()})
    mean = cross_fitted(ratings, "mean", None, np.zeros((len(skill), 0)))
    good = cross_fitted(ratings, "auto", LONG, planted_features(rng, ratings, skill, 1, 1))
    as_good = replace(good, model=replace(mean.model, head="history"))
    gave_up = {"clip0001": Declined("unfinished", "It stops early.")}
    reader = replace(good, model=replace(good.model, setting="comments"))

    def guessing(score):
        folds = [replace(fold, scores=np.full_like(fold.scores, score)) for fold in good.folds]
        return replace(good, folds=tuple(folds))

    verdicts = {
        "Yes": judge(ratings, [mean, good], declined=gave_up),
        "Partly": judge(ratings, [mean, as_good, good]),
        "Not proven": judge(ratings, [mean, guessing(np.mean([*ratings.targets.values()]))]),
        "No:": judge(ratings, [mean, guessing(1)]),
        "it was tested on.": judge(ratings, [mean, replace(good, pretrained_on={"clip0000"})]),
        "comments.": judge(ratings, [mean, reader]),
        "a new trainee.": Verdict("cannot tell", Obstacle.FEW_TRAINEES, 4),
    }
    return {
        words: SkillResults(ratings, [], [], [], verdict, [], next=verdict, declines=("frozen",))
        for words, verdict in verdicts.items()
    }


def test_a_declined_attempt_is_counted_and_named_and_gets_no_score_anywhere():
    results = every_verdict()["Yes"]
    _, tiles, _ = first_screen(results, 9)
    values = {figure.label: figure.value for figure in tiles.figures}
    assert values["Declined"] == "1 of 18" and values["Wrong pass or fail"].endswith(" of 17")
    (table,) = declined(results, Names())
    assert table.rows == [["clip0001", f"{LONG}Person 000", "It stops early."]]
    *_, courses = progress(results, 9, Names())
    assert courses.rows[0][3].split(" → ")[1] == UNDEFINED
    assert any("With nothing declined" in str(block) for block in grounds(results))


def test_every_verdict_and_long_names_fit_every_width(browser, tmp_path):  # noqa: F811
    results = every_verdict()
    sections = [Section(words, list(first_screen(of, 9))) for words, of in results.items()]
    sections.append(Section("Evidence", list(grounds(results["Partly"]))))
    sections.append(Section("Progress", list(progress(results["Yes"], 9, Names()))))
    (tmp_path / "page.html").write_text(render(LONG, sections), "utf-8")
    with opened(browser, tmp_path / "page.html") as page:
        for number, words in enumerate(results, 1):
            headline = page.locator(f"#section-{number} .callout strong").first.inner_text()
            assert headline.startswith(words) or headline.endswith(words)
        nexts = page.locator(".callout strong", has_text="next attempt?").all_inner_texts()
        assert [text.split()[5] for text in nexts] == ["Yes:", "Partly:", "Not", "No:", "We", "We"]
        captions = page.locator(".small figcaption").all_inner_texts()
        assert captions == [f"{LONG}Person {number:03}" for number in range(6)]
        assert cut_off(page) == {}


@pytest.fixture
def cholec_sized(tmp_path):
    """Cholec's 7 phases, 3 criteria and 100 triplets, and a task of 30 long-named steps."""
    tasks = {name: (task.kind, list(task.labels)) for name, task in shipped().items()}
    tasks[LONG] = ("one-of", [f"{LONG} {number}" for number in range(30)])
    rng, positives = np.random.default_rng(0), {}
    for video in range(6):
        columns = [
            np.eye(len(names))[np.arange(60) * len(names) // 60]
            if kind == "one-of"
            else rng.random((60, len(names))) < 0.1
            for kind, names in tasks.values()
        ]
        positives[f"{LONG}{video}"] = np.hstack(columns)
    labels = labels_of(tasks, positives, rate=0.01)  # a video lasts 100 minutes
    scores = {video: rows + rng.normal(0, 0.4, rows.shape) for video, rows in positives.items()}
    graph = LabelGraph("net", rng.random((len(labels.names),) * 2))
    results = results_of(labels, {"linear": scores})
    sections = workflow_sections(results, [], graph, fill_cache(tmp_path), Names())
    (tmp_path / "page.html").write_text(render("Cholec", sections), "utf-8")
    return tmp_path / "page.html"


def test_cholec_sized_label_sets_fit_and_a_phone_shows_the_last_phase(browser, cholec_sized):  # noqa: F811
    with opened(browser, cholec_sized) as page:
        assert cut_off(page) == {}
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 360, "height": 800})
        lane = page.locator(".ribbon svg").first
        lane.scroll_into_view_if_needed()
        box = lane.bounding_box()
        end = [box["x"] + box["width"] - 2, box["y"] + box["height"] / 2]
        shown = page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", end)
        assert shown == shipped()["phase"].labels[-1]
        assert page.locator("figcaption", has_text="100 of 100 classes").count() == 1
        classes = page.locator(".table", has_text="AP per class: triplet")
        assert classes.get_by_role("searchbox").is_visible()
        assert classes.locator("td small").count() == 100
