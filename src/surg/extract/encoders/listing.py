"""`surg backbones`: what can be used, and downloading ahead for a machine with no network."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Console, Group
from rich.table import Table

from surg.errors import Problem, Result, SurgError, require_known
from surg.extract.encoders.records import RECORDS, TRAINED
from surg.extract.hub import INCEPTION, Repo

USES = {"image": "frames", "video": "clips", "text": "comments"}
SCAN_WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Backbone:
    name: str
    encodes: str
    checkpoint: str
    megabytes: int
    licence: str
    gated: bool
    downloaded: bool


@dataclass(frozen=True)
class Backbones(Result):
    rows: list[Backbone]
    problems: list[Problem]

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(row) for row in self.rows]

    def text(self) -> str:
        console = Console(color_system=None, highlight=False, emoji=False)
        with console.capture() as printed:
            console.print(self)
        return printed.get().rstrip()

    def __rich__(self) -> Group:
        table = Table("Name", "Encodes", "Size", "Licence", "Gated", "Downloaded", box=None)
        table.columns[2].justify = "right"
        for row in self.rows:
            flags = ("yes" if flag else "no" for flag in (row.gated, row.downloaded))
            table.add_row(row.name, row.encodes, f"{row.megabytes:,} MB", row.licence, *flags)
        trained = [f"{name} is what `{command}` writes." for name, (_, command) in TRAINED.items()]
        return Group(
            table, "", *trained, "Download ahead with `surg backbones --download NAME`, or `all`."
        )


def list_backbones(download: Sequence[str] = ()) -> Backbones:
    """List the built-in models, after downloading those named ("all" for every one).

    A download that fails is named in the result's `problems`, and the others go on.
    """
    known = [*RECORDS, "inception"]
    require_known("model to download", download, [*known, "all"])
    if "all" in download:
        download = known
    problems = []
    for name in download:
        try:
            if name == "inception":
                INCEPTION.fetch(SCAN_WEIGHTS)
            else:
                RECORDS[name].encoder.checkpoint()
        except SurgError as error:
            problems.append(Problem(str(error)))
    is_here = bool(INCEPTION.local(SCAN_WEIGHTS))
    scan = Backbone("inception", "key-frame scan", INCEPTION.id, 96, "Apache-2.0", False, is_here)
    return Backbones([*map(_row, RECORDS), scan], problems)


def _row(name: str) -> Backbone:
    record = RECORDS[name]
    repo, layout = record.encoder.source, record.encoder.layout
    assert isinstance(repo, Repo)
    companions = [repo.local(file) for file in (layout.config, *layout.others)]
    is_here = bool(repo.local(*layout.weights)) and all(companions)
    use = "frames, prompts" if record.encoder.has_text else USES[record.encoder.kind]
    return Backbone(name, use, repo.id, record.megabytes, record.licence, record.gated, is_here)
