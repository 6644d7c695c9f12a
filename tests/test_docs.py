"""The manual's examples work as written, and its links and settings are true."""

import re
import shlex
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import get_args, get_origin

import h5py
import pytest
import timm
import torch
from pydantic import BaseModel
from support.checkpoints import checkpoint, scrambled
from support.datasets import write_cholect50, write_endoscapes
from support.inception import use_tiny_inception
from support.sheets import write_sheet
from support.videos import write_video
from support.workflow_heads import planted_study
from typer.main import get_command
from typer.testing import CliRunner

from surg.cli import app
from surg.extract.encoders.records import RECORDS
from surg.study.settings import Settings
from surg.study.videos import PICTURE_SUFFIXES, VIDEO_SUFFIXES

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
every_page = pytest.mark.parametrize(
    "page", sorted([ROOT / "README.md", *DOCS.glob("*.md")]), ids=lambda page: page.name
)


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", read(page))


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(read(page)) if language in languages]


def follow(page):
    """Do as a reader does: type the commands, add the settings and run the Python."""
    for language, code in FENCE.findall(read(page)):
        if language == "python":
            exec(code, {})
        elif language == "toml":
            with Path("surg.toml").open("a", encoding="utf-8") as file:
                file.write(f"\n{code}")
        elif language == "sh":
            for line in code.splitlines():
                program, *words = shlex.split(line, comments=True)
                result = CliRunner().invoke(app, words, catch_exceptions=False)
                assert (program, result.exit_code) == ("surg", 0), f"{line}\n{result.output}"


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The current folder, with tiny checkpoints in place of the built-in ones."""
    for name in ("dinov2", "clip", "resnet50", "gpt2"):
        tiny = replace(RECORDS[name].encoder, source=Path(checkpoint(name)))
        monkeypatch.setitem(RECORDS, name, replace(RECORDS[name], encoder=tiny))
    folder = tmp_path / "my-study"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def test_the_educators_guide(study, tmp_path, monkeypatch):
    use_tiny_inception(tmp_path, monkeypatch)
    rows = [["video", "trainee", "rater", "Tissue", "Flow", "comment"]]
    for n, trainee in enumerate(["Ann", "Ben", "Cleo", "Dev", "Edda"], 1):
        write_video(study / f"videos/IMG_{n:04}.MOV", count=5 + n, fps=2, seed=n)
        rows.append([f"IMG_{n:04}", trainee, "JB", n, 1 + n % 3, "Careful, but slow"])
    write_video(study / "videos/IMG_0050.MOV", count=9, fps=2, seed=50)
    write_sheet(study / "ratings.xlsx", [*rows, ["IMG_0050", "Ann"]])
    write_video(study / "today/IMG_0100.MOV", count=8, fps=2)
    (study / "surg.toml").write_text("[paper]\nepochs = 1\nwidth = 8")

    follow(DOCS / "educator.md")

    assert (study / "preview.png").exists()
    assert "Edda" not in read(study / "report-anonymised.html")
    assert "IMG_0050" in read(study / "class-list.html")
    assert len(list((study / "feedback").iterdir())) == 5
    assert "IMG_0100" in read(study / "scores.csv")
    monkeypatch.chdir(tmp_path)
    follow(DOCS / "cache.md")


def test_the_researchers_guide(study, tmp_path, capsys):
    write_cholect50(tmp_path / "cholect50", videos=(1, 8, 6), seconds=2)
    write_endoscapes(tmp_path / "endoscapes", train=(5,), steps=2)
    model = scrambled(timm.create_model("vit_tiny_patch16_224", num_classes=0))
    (study / "weights").mkdir()
    torch.save({"teacher": {"backbone": model.state_dict()}}, study / "weights/checkpoint.pth")
    (study / "surg.toml").write_text("[gcn]\nepochs = 1\n[linear]\nepochs = 1")

    follow(DOCS / "researcher.md")

    compared = re.findall(r"^(\w+) [01]\.\d+$", capsys.readouterr().out, re.MULTILINE)
    assert sorted(compared) == ["clip", "colours", "dinov2", "mine", "resnet50"]
    (sweep,) = (study / "tables").glob("variants-on-triplet-*.csv")
    (paired,) = (study / "tables").glob("paired-differences-on-triplet-*.tex")
    assert read(sweep).count("mlp.hidden") == 4
    assert re.search(r"A is mlp \(dinov2.* B is linear \(dinov2", read(paired))
    assert len(blocks(DOCS / "researcher.md", "python")[0].splitlines()) < 30
    with h5py.File(study / "features.h5") as file:
        assert file["features/mine/labelled/VID01/features"].shape == (2, 192)


def test_the_page_on_own_heads(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(planted_study(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    script = blocks(DOCS / "own-heads.md", "python")[0]
    Path("my_models.py").write_text(script.partition("\nhead = ")[0])
    follow(DOCS / "own-heads.md")
    assert "mlp (clip, squared): 1 trained" in capsys.readouterr().out
    assert not Path("runs/superseded").exists()  # the command found the script's run up to date


def parse(words, whole):
    """A `whole` command gets its values checked. One named in a sentence, only its words."""
    command = get_command(app)
    while hasattr(command, "commands") and words and words[0].islower() and words[0][0] != "-":
        command, words = command.commands[words[0]], words[1:]
    if whole:
        command.make_context("surg", words)
    known = {"--help", *(option for parameter in command.params for option in parameter.opts)}
    assert {word for word in words if word.startswith("--")} <= known


@every_page
def test_commands_parse(page):
    for code in blocks(page, "sh", ""):
        for line in re.findall(r"(?:^|&& |-m )surg (.*)", code.replace("\\\n", ""), re.MULTILINE):
            parse(shlex.split(line, comments=True), whole=True)
    for line in re.findall(r"`surg\s([^`]+)`", prose(page)):
        parse(line.split(), whole=False)


@every_page
def test_settings_validate_and_python_compiles(page):
    for code in blocks(page, "toml"):
        Settings.model_validate(tomllib.loads(code))
    for code in blocks(page, "python"):
        compile(code, page.name, "exec")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    links = [(page.parent / (name or page.name), at) for name, at in LINK.findall(prose(page))]
    assert not [(to, at) for to, at in links if not to.exists() or (at and at not in anchors(to))]


def test_the_readme_lists_every_page_and_the_source_names_no_other():
    def named(*files):
        return {name for file in files for name in re.findall(r"docs/([\w-]+\.md)", read(file))}

    pages = {page.name for page in DOCS.glob("*.md")}
    assert named(ROOT / "README.md") >= pages >= named(*(ROOT / "src").rglob("*.py"))


def settings_of(model, table=()):
    """Each setting's tables and key."""
    for key, field in model.model_fields.items():
        kind, inner = field.annotation, (*table, key)
        if get_origin(kind) is dict:
            kind, inner = get_args(kind)[1], (*inner, "NAME")
        if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from settings_of(kind, inner)
        else:
            yield table, key


def sections():
    """The text under each heading of the settings page, by the tables that the heading names."""
    parts = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", prose(DOCS / "settings.md"), re.MULTILINE)
    named = {table: text for title, text in parts for table in re.findall(r"\[(.*?)\]", title)}
    return named | {"": dict(parts)["Top level"]}


def test_every_setting_is_documented():
    texts = sections()
    for table, text in texts.items():
        if "|" not in text:  # its table stands on another page
            texts[table] += "".join(read(DOCS / name) for name, _ in LINK.findall(text))

    def is_documented(table, key):
        nearest = (".".join(table[:depth]) for depth in range(len(table), 0, -1))
        return f"`{key}`" in texts[next((name for name in nearest if name in texts), "")]

    assert not [setting for setting in settings_of(Settings) if not is_documented(*setting)]


def test_the_stated_defaults_are_the_real_ones():
    lines = []
    for table, text in sections().items():
        rows = [row.split("|")[1:-1] for row in text.splitlines() if row.startswith("|")]
        if rows and "NAME" not in table:
            column = next(
                n for n, title in enumerate(rows[0]) if re.search(rf"Default|\[{table}]", title)
            )
            values = {row[0].strip(" `"): row[column].strip() for row in rows if "`" in row[column]}
            values.pop("Key", None)
            lines += [f"{table}.{key} = {v.strip('`')}".lstrip(".") for key, v in values.items()]
    assert len(lines) > 50
    stated = Settings.model_validate(tomllib.loads("\n".join(lines)))
    assert stated.model_dump() == Settings().model_dump()


def test_every_format_and_backbone_is_documented():
    formats = {suffix[1:] for suffix in VIDEO_SUFFIXES | PICTURE_SUFFIXES}
    checkpoints = {record.encoder.source.id for record in RECORDS.values()}
    for page, names in {"videos.md": formats, "encoders.md": checkpoints}.items():
        assert not [name for name in names if f"`{name}`" not in read(DOCS / page)]
