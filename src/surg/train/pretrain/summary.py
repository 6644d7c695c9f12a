"""What a pretraining tells its user."""

from dataclasses import dataclass, field

from rich.filesize import decimal

from surg.errors import Problem, Result
from surg.train.pretrain.corpus import ClipTable

Curves = dict[str, list[float]]


@dataclass(frozen=True)
class Pretraining(Result):
    """`curves` has a value for each epoch: `train_loss`, `held_out_loss` and `zeros_loss`."""

    lines: list[str] = field(default_factory=list)
    curves: Curves = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def text(self) -> str:
        return "\n".join(self.lines)


def describe_footage(table: ClipTable) -> str:
    left_out = sum(table.left_out)
    videos = f"Videos: {len(table.entries) - left_out:,}"
    if left_out:
        videos += f", leaving out {left_out} that the study tests on"
    size = sum(entry.attrs["arrays"]["jpeg"]["shape"][0] for entry in table.entries)
    disk = f"The cached clips take {decimal(size)}"
    share = table.counts.sum() / sum(entry.attrs["windows"] for entry in table.entries)
    if share < 0.99:
        disk += f"; to stay within --disk-gb, they are {100 * share:.2g}% of the footage"
    return f"Training clips: {len(table.train):,}. {videos}. {disk}."


def describe_loss(table: ClipTable, curves: Curves) -> str:
    if not len(table.held_out):
        return "No held-out loss was measured: each video gives one clip, and all were trained on."
    loss, zeros = curves["held_out_loss"][-1], curves["zeros_loss"][-1]
    origin = "the test videos" if any(table.left_out) else "the ends of the training videos"
    return (
        f"Held-out loss: {loss:.4f}, against {zeros:.4f} for predicting zeros "
        f"(clips: {len(table.held_out)}, from {origin})."
    )


def loss_notices(table: ClipTable, curves: Curves) -> list[Problem]:
    if len(table.held_out) and curves["held_out_loss"][-1] >= curves["zeros_loss"][-1]:
        message = "The model does no better than predicting zeros. Give it more --epochs."
        return [Problem(message, notice=True)]
    return []
