"""A user's module that scores skill from a clip's tokens."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from surg.heads.contract import Fitted, Learned, Loss
from surg.heads.custom.network import Build, UsersNetwork
from surg.heads.inputs import Inputs
from surg.heads.skill.losses import rated_loss
from surg.heads.skill.rated import SkillJob
from surg.heads.workflow.frames import moments
from surg.heads.workflow.learn import following, weight_groups
from surg.loop import Engine, Training, shuffled
from surg.loop import fit as train
from surg.runs.run import Details

BATCH_SIZE = 8
LEAST_EPOCHS, LEAST_STEPS = 20, 300
SCORED_AT_ONCE = 64  # clips
SQUARED_ERROR = Loss("mse", nn.functional.mse_loss)


def fit(name: str, build: Build, job: SkillJob) -> Iterator[Fitted]:
    """Keeps the epoch with the lowest validation MAE, as the `paper` head does."""
    truth, tokens, recipe, rows = job.truth, job.inputs.tokens, job.recipe, job.rows["train"]
    engine = Engine(job.hardware.processes, recipe.precision)
    seen = tokens[rows].reshape(-1, tokens.shape[2])
    mean, spread = moments(seen.__getitem__, np.arange(len(seen)))
    scaling = {"mean": mean, "spread": spread}
    scaling |= {"offset": truth.mean(rows), "unit": np.array(truth.unit)}
    torch.manual_seed(job.seed)
    network = UsersNetwork.new(name, build, "clip", scaling, tokens[rows[:2]]).to(engine.device)

    def load(batch: np.ndarray, epoch: int) -> list[Tensor]:
        arrays = tokens[batch], truth.targets[batch].astype(np.float32)
        return [torch.from_numpy(array).to(engine.device) for array in arrays]

    def loss(model: nn.Module, batch: list[Tensor], epoch: int) -> Tensor:
        clips, rated = batch
        value = rated_loss(job.loss or SQUARED_ERROR, model(clips), rated, rated.isfinite())
        return value * len(clips)  # the loop takes a sum over the items

    def validate(epoch: int) -> dict[str, float]:
        scores = _scores(network, tokens[job.rows["val"]])
        return {"val_mae": truth.mae(job.rows["val"], scores.clip(*truth.scale))}

    batches = shuffled(rows, recipe.batch_size or BATCH_SIZE, job.seed)
    epochs = recipe.epochs or max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / len(batches(0))))
    groups = weight_groups(network, recipe.weight_decay)
    optimiser = torch.optim.Adam(groups, recipe.learning_rate, fused=True)
    training = Training(
        job.title, network, optimiser, epochs, batches, load, loss, job.seed,
        mean=True, validate=validate, keep={"val_mae": "lowest"},
    )  # fmt: skip
    state = train(following(recipe, training), engine)
    best = state.restore("val_mae")
    scores = job.held_out(_scores(network, tokens).clip(*truth.scale))
    weights = {key: tensor.cpu().numpy() for key, tensor in network.export().items()}
    yield Fitted(scores, weights, epochs, state.history.curves, Details(best.epoch, best.averaged))


def apply(name: str, build: Build, learned: Learned, inputs: Inputs) -> np.ndarray:
    return _scores(UsersNetwork.saved(name, build, "clip", learned.weights), inputs.tokens)


def _scores(network: UsersNetwork, tokens: np.ndarray) -> np.ndarray:
    starts = range(0, len(tokens), SCORED_AT_ONCE)
    return np.concatenate([network.scores(tokens[at : at + SCORED_AT_ONCE]) for at in starts])
