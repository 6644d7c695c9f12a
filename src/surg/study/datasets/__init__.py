"""The public datasets that surg reads as released. A new one is a module and a line here."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from surg.study.datasets import aixsuture, cholec80, cholect50, endoscapes, jigsaws
from surg.study.datasets.dataset import Dataset, KnownColumns
from surg.study.sheets import Sheet
from surg.study.workflow.reading import names_in

DATASETS = [
    cholec80.CHOLEC80,
    cholect50.CHOLECT50,
    cholect50.CHOLECT45,
    endoscapes.ENDOSCAPES,
    jigsaws.JIGSAWS,
    aixsuture.AIXSUTURE,
]


def recognise(place: Path) -> str | None:
    """The names of the datasets at `place` or one folder below it."""
    return ", ".join(dataset.name for dataset, _ in _find(DATASETS, [place])) or None


def find_labelled(places: Iterable[Path]) -> list[tuple[Dataset, Path]]:
    """The datasets with labels by time at `places` or one folder below, and their folders."""
    found = _find([dataset for dataset in DATASETS if dataset.read_labels], places)
    return [(d, folder) for d, folder in found if not d.has_labels or d.has_labels(folder)]


def rated_in(file_name: str) -> Dataset | None:
    """The dataset that keeps its ratings in a file of this name."""
    for dataset in DATASETS:
        if dataset.rating_file and re.fullmatch(dataset.rating_file, file_name, re.IGNORECASE):
            return dataset
    return None


def reader_of(file_name: str) -> Callable[[Path], Sheet] | None:
    """How to read a rating file that is in a dataset's format, and no spreadsheet."""
    dataset = rated_in(file_name)
    return dataset.read_ratings if dataset else None


def known_columns(sheet: Sheet) -> KnownColumns | None:
    """What a dataset knows of the columns, if the sheet is a dataset's."""
    for dataset in DATASETS:
        if dataset.known_columns and (columns := dataset.known_columns(sheet)):
            return columns
    return None


def _find(datasets: list[Dataset], places: Iterable[Path]) -> list[tuple[Dataset, Path]]:
    found = {}  # places may overlap, or be links to one another
    for place in places:
        below = (place / name for name in sorted(names_in(place)) if not name.startswith("."))
        for dataset, folder in _at(datasets, [place]) or _at(datasets, below):
            found[dataset.name, folder.resolve()] = dataset, folder
    return sorted(found.values(), key=lambda pair: datasets.index(pair[0]))


def _at(datasets: list[Dataset], folders: Iterable[Path]) -> list[tuple[Dataset, Path]]:
    return [
        (dataset, folder)
        for folder in folders
        for dataset in datasets
        if dataset.is_at and dataset.is_at(folder)
    ]
