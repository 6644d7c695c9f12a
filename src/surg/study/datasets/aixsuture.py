"""AIxSuture: an ordinary rating sheet, two of whose columns are easily misread."""

from surg.study.datasets.dataset import Dataset, KnownColumns
from surg.study.sheets import Sheet, heading_words


def _known_columns(sheet: Sheet) -> KnownColumns | None:
    """Its count of sutures can pass for a score, and its TIME is PRE or POST training."""
    scores = [
        column
        for column, heading in enumerate(sheet.header)
        if heading_words(heading).startswith("osats ")
    ]
    if scores and sheet.columns("sutures") and sheet.columns("student"):
        return KnownColumns(scores, {"attempt": "time"})
    return None


AIXSUTURE = Dataset(
    "AIxSuture", rating_file=r"osats(_miccai.*)?\.\w+", known_columns=_known_columns
)
