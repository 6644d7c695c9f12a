"""What `surg review` saves, what it holds back, and whom it refuses."""

import csv
import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.auto import planted_study
from support.caches import fill_cache
from support.review import Client, served
from support.sheets import messages, touch_videos, write_sheet

import surg
from surg.review import running
from surg.review.opened import code_of
from surg.review.server import Server
from surg.study import open_study

ROWS = [
    ["video", "trainee", "rater", "Tissue", "Flow", "comment"],
    ["ann1", "Ann Lee", "KL", 3.7, 2.6, "Fumbled at 0:01"],
    ["ann2", "Ann Lee", "", "", "", ""],
    ["ben1", "Ben", "JB", 2, 2, ""],
]
KLS = re.compile(r"\b(3\.7|2\.6|6\.3)\b|Fumbled")


@pytest.fixture
def study(tmp_path):
    touch_videos(tmp_path, "ann1", "ann2", "ben1", "007")
    write_sheet(tmp_path / "ratings.csv", ROWS)
    return tmp_path


@pytest.fixture
def client(study):
    with served(study) as server:
        yield Client(server)


def entered(study):
    with (study / "surg-review.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_guard_refuses(client, study):
    video, port = f"media?id={code_of('ann1')}", client.address.port
    assert client.address.hostname == client.server._socket.getsockname()[0] == "127.0.0.1"
    rating = client.form("ann2") | {"score": [3, 3]}
    refused = [
        client.ask("/"),
        client.ask(f"/{video}"),
        client.ask(f"/{'0' * 32}/{video}"),
        client.ask("/rate", rating),
        client.ask(Host=f"surg.invalid:{port}"),
        client.ask("rate", rating, Origin="http://surg.invalid"),
        client.ask("rate", rating, Origin="null"),
    ]
    assert {reply.status for reply in refused} == {403}
    assert client.ask("rate", rating | {"comment": "x" * 100_001}).status == 413
    for name in ("ann1", "videos/ann1.mp4", "../ratings.csv", study / "ratings.csv"):
        assert client.ask(f"media?id={name}").status == 404
    assert client.ask("../surg.js").status == client.ask("shell.js").status == 404
    assert not (study / "surg-review.csv").exists()
    assert client.ask("rate", rating, Origin=f"http://127.0.0.1:{port}").status == 200
    assert client.ask().headers["cache-control"] == "no-store"
    with pytest.raises(surg.SurgError, match="--port 0"):
        Server(study, port, list)


def test_scores_are_not_sent_until_the_rater_has_saved(client, study):
    def everything():
        pages = [client.page(page) for page in ("", "videos", "who", "findings", "status")]
        pages += [client.page("rate", video) for video in ("ann1", "ann2", "ben1")]
        pages += [client.page("trainee", name) for name in ("Ann Lee", "Ben")]
        return re.sub(r"(?s)<style>.*?</style>|/[^ ]*", "", "".join(pages))

    assert not KLS.search(everything())
    assert not client.rate("ann1", 4, 4).error
    assert {"3.7", "2.6", "6.3", ""} == set(KLS.findall(client.page("rate", "ann1")))
    assert not KLS.search(Client(client.server, "MN").page("rate", "ann1").partition("</style>")[2])

    assert not client.rate("ann1", 4, 4).error  # which changes nothing
    assert entered(study)[0]["after seeing scores"] == "no"
    for flow in (3, 2):
        assert not client.rate("ann1", 4, flow).error
    [row] = entered(study)
    assert (row["Flow"], row["after seeing scores"]) == ("2", "yes")
    assert row["first scores"] == "Tissue: 4, Flow: 4, finished: yes"


def test_a_third_rater_is_not_told_how_far_apart_the_others_are(client, study):
    write_sheet(study / "ratings.csv", [*ROWS, ["ann1", "Ann Lee", "MN", 1, 1, ""]])
    page = client.page().partition("<main>")[2]
    assert "two raters disagree" in page and "4.3" not in page


def test_asking_for_a_feedback_page_is_remembered(study):
    with served(study) as server:
        client = Client(server)
        question = Client(server, "MN").page("trainee", "Ben")
        assert "2 videos" in question and ">ben1<" in question
        assert not re.search(f"ann1|{code_of('ann1')}", question)  # the well-rated attempt
        client.ask("seen", {"rater": "JB", "trainee": code_of("Ann Lee")})
        assert 'Fumbled at <button class="moment"' in client.page("trainee", "Ann Lee")
    with served(study) as server:
        for video in ("ann1", "ann2"):
            Client(server, "jb").rate(video, 3, 3)
    assert [row["after seeing scores"] for row in entered(study)] == ["yes", "no"]


def test_the_models_score_is_held_back_too(tmp_path):
    touch_videos(tmp_path, *(f"v{row:03}" for row in range(12)))
    fill_cache(tmp_path, videos=open_study(tmp_path).videos.values())
    sheet = planted_study(tmp_path, "quick", trainees=6, attempts=2) / "ratings.csv"
    sheet.write_text(sheet.read_text().rpartition("\n")[0] + "\nv011,T5,,,")
    surg.train_heads(tmp_path, heads=["auto"], folds=[1])
    attempt = surg.list_trainees(tmp_path).class_list.attempts[-1]
    assert attempt.source == "predicted"
    figures = {f"{score:.1f}" for score in (attempt.total, *attempt.scores.values())}

    def shown(*pages):
        return figures & set(
            re.findall(r"\d+\.\d", "".join(p.partition("<main>")[2] for p in pages))
        )

    with served(tmp_path) as server:
        client = Client(server)
        assert not shown(client.page(), client.page("rate", "v011"), client.page("trainee", "T5"))
        client.rate("v011", 1, 1, 1)
        assert shown(client.page("rate", "v011")) == figures


def test_names_can_be_hidden(client):
    blind = Client(client.server, hide=1)
    pages = blind.page("rate", "ann2") + blind.page("rate", "007") + blind.page("videos")
    assert "Ann Lee" in client.page("rate", "ann2")
    assert not re.search(r"Ann Lee|ann[12]", pages)


def test_what_is_entered_counts_and_the_users_sheet_is_left_alone(client, study):
    before = (study / "ratings.csv").read_bytes()
    client.rate("ann1", 4.3, 3.4, start=2, end=9.5)
    assert "Name the trainee" in client.rate("007", 1, 2).error
    client.rate("007", 1, 2, trainee="Cleo", date="2027-03-04")
    client.rate("ann2", "", "", unfinished=True)
    assert (
        "Change it there"
        in client.ask(
            "rate", client.form("ann1") | {"video": code_of("ben1"), "score": [1, 1]}
        ).error
    )
    opened = open_study(study)
    ratings = opened.ratings
    assert {video: list(scores) for video, scores in ratings.targets.items()} == {
        "ann1": [4, 3], "ben1": [2, 2], "007": [1, 2],
    }  # fmt: skip
    assert (ratings.spans, ratings.unfinished) == ({"ann1": (2, 9.5)}, {"ann2"})
    assert (ratings.trainees["007"], ratings.dates["007"].day) == ("Cleo", 4)
    assert entered(study)[1]["video"] == "007.mp4"  # which Excel leaves alone
    assert (study / "ratings.csv").read_bytes() == before and not messages(opened)

    Client(client.server, "MN").rate("ann2", 5, 5, start=1)
    assert not messages(open_study(study))
    assert open_study(study).ratings.unfinished == {"ann2"}

    write_sheet(study / "ratings.csv", [*ROWS, ["ann1", "Ann Lee", "jb", 1, 1, ""]])
    [twice] = messages(open_study(study))
    assert re.search(r"surg-review.csv, row 2.* rated twice by JB.*ratings.csv, row 5", twice)
    assert "rated twice" in client.page("findings")
    write_sheet(study / "ratings.csv", [[*ROWS[0][:3], "Care", *ROWS[0][4:]], *ROWS[1:]])
    assert "same score headings" in messages(open_study(study))[0]


def test_a_blank_sheet_gives_its_trainees_and_its_columns(study):
    write_sheet(study / "ratings.csv", [["video", "trainee", "Care", "Pace"], ["ann1", "Ann"]])
    with served(study) as server:
        client = Client(server)
        assert ">Care\nPace</textarea>" in client.page()
        form = {"dimensions": "Care\nPace", "lowest": 0, "highest": 10, "total": 12}
        for fault in ({"dimensions": "Care\ncare"}, {"dimensions": "Date"}, {"total": 21}):
            assert client.ask("setup", form | fault).error
        assert not client.ask("setup", form).error
        assert not client.rate("ann1", 0, 9.5).error
    [trainee] = surg.list_trainees(study).to_json()
    assert (trainee["trainee"], trainee["standing"]) == ("Ann", "not yet")
    assert trainee["attempts"][0]["scores"] == {"Care": 0, "Pace": 9.5}


def test_bad_ratings_are_refused(client, study):
    for scores, fields in [
        ((6, 1), {}), (("", ""), {}), ((1,), {}), (("nan", 1), {}), ((1, ""), {}),
        ((1, 1), {"start": 5, "end": 5}), ((1, 1), {"date": "0027-03-04"}),
        ((1, 1), {"rater": " "}),
    ]:  # fmt: skip
        assert client.rate("ann2", *scores, **fields).error
    assert not (study / "surg-review.csv").exists()
    assert not client.rate("ann2", 1, "", blanks_are_meant=True).error


def test_tabs_and_servers_lose_nothing(client, study):
    with served(study) as other, ThreadPoolExecutor() as pool:
        clients = [Client((other, client.server)[n % 2], f"R{n}") for n in range(6)]
        assert not any(pool.map(lambda one: one.rate("ann2", 1, 2).error, clients))
    assert len(entered(study)) == 6

    stale = client.form("ann1") | {"score": [1, 1]}
    client.rate("ann1", 5, 5, start=3, comment="Neat")
    refusal = json.loads(client.ask("rate", stale).body)
    assert "another rating" in refusal["error"] and entered(study)[-1]["Flow"] == "5"
    assert not client.ask("rate", stale | refusal["fields"]).error
    row = entered(study)[-1]
    assert (row["Flow"], row["start"], row["comment"]) == ("1", "3", "Neat")
    assert row["first scores"] == "Tissue: 5, Flow: 5, finished: yes, comment: Neat"


def test_a_file_in_use_or_edited_in_excel_loses_nothing(client, study):
    client.rate("ann1", 4, 4)
    path, sign = study / "surg-review.csv", study / ".~lock.surg-review.csv#"
    sign.touch()
    assert "open in another program" in client.rate("ann2", 1, 1).error
    sign.unlink()
    path.chmod(0o400)
    assert "read-only" in client.rate("ann2", 1, 1).error
    path.chmod(0o600)
    [row] = entered(study)
    row |= {"Flow": "3,5", "finished": "No", "comment": "Très", "room": "B"}
    write_sheet(path, [list(row), list(row.values())], delimiter=";", encoding="cp1252")
    assert 'name="unfinished" checked' in client.page("rate", "ann1")
    assert not client.rate("ann1", 4, 3.5, unfinished=True).error  # which is no change
    assert entered(study) == [row | {"Flow": "3.5", "finished": "no"}]
    assert path.stat().st_mode & 0o777 == 0o600
    with path.open("a") as file:
        file.write("," * 20 + "stray\n")
    assert "more cells" in client.rate("ann2", 2, 2).error
    write_sheet(path, [list(reversed(row)), list(reversed(row.values()))])
    assert "Move the columns back" in messages(open_study(study))[0]


def test_any_text_stays_text(client, study):
    rng, pieces = random.Random(0), [*";;|\t,\"'\n=+@ \0é王", "<b>", "video", "{{ 1 }}", "`"]
    comments = {}
    for number in range(4):
        rater = f"=R{number}<i>"
        comments[rater] = "=" + "".join(rng.choices(pieces, k=rng.choice([3, 40, 3000])))
        client = Client(client.server, rater)
        assert not client.rate("ann2", 1, 2, comment=comments[rater]).error
    read = {row.rater: row.comment for row in open_study(study).ratings.rows if row.video == "ann2"}
    assert read == {
        who: " ".join(text.replace("\0", " ").split()) for who, text in comments.items()
    }
    assert {row[key][0] for row in entered(study) for key in ("rater", "comment")} == {"'"}
    client.ask("seen", {"rater": client.rater, "trainee": code_of("Ann Lee")})
    pages = client.page("rate", "ann2") + client.page("trainee", "Ann Lee") + client.page("who")
    assert "&lt;b&gt;" in pages and not re.search("<[bi]>", pages)


def test_new_files_appear_and_a_run_can_be_stopped(client, study, monkeypatch):
    assert "fresh" not in client.page()
    touch_videos(study, "week 2/fresh")
    assert "The trainee of fresh" in client.page()
    form = {"video": [code_of("fresh"), code_of("007")], "trainee": ["Ben", ""], "date": ["", ""]}
    assert not client.ask("trainees", form).error
    assert open_study(study).ratings.histories["Ben"] == ("ben1", "fresh")
    assert "The trainee of fresh" not in client.page()

    script = "import sys, time; print('Encoding: 1/4 [0:01]', file=sys.stderr); time.sleep(60)"
    monkeypatch.setattr(running, "COMMAND", [running.sys.executable, "-c", script])

    def wait_for(key, value):
        deadline = time.monotonic() + 30
        while (state := json.loads(client.ask("status").body))[key] != value:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return state

    client.ask("run", {})
    assert wait_for("share", 0.25)["running"]
    client.ask("stop", {})
    assert wait_for("running", False)["summary"].startswith("Stopped")
