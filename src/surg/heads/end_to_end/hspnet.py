"""HSPNet: the paper's model with a level of groups, which write the context of their labels."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from surg.errors import SurgError, unknown
from surg.extract.encoders.clip import Clip
from surg.heads.contract import Fitted
from surg.heads.end_to_end.clip import (
    ClipClassifier,
    context_tokens,
    encode_in_context,
    encode_prompts,
    save_encoder,
    starting_clip,
)
from surg.heads.workflow.frames import (
    WorkflowJob,
)
from surg.heads.workflow.graph import label_graph
from surg.heads.workflow.learn import learn, weight_groups
from surg.loop import Training
from surg.study.model import Labels
from surg.study.settings.baselines import HspnetRecipe

GROUPS = {
    "phase": "surgical phase",
    "cvs": "critical view of safety criteria",
    "triplet": "surgical triplet having tool action and target",
}


class Hspnet(ClipClassifier):
    """A task is a group. The text tower is frozen, so the groups are encoded once."""

    groups: Tensor
    group_graph: Tensor
    membership: Tensor

    def __init__(self, clip: Clip, labels: Labels, recipe: HspnetRecipe) -> None:
        super().__init__(clip, labels.prompts, recipe.scale, recipe)
        for name, weight in self.model.named_parameters():
            weight.requires_grad &= name.startswith("visual.")
        self.count = recipe.context_tokens
        self.tokens = context_tokens(clip, labels.prompts, self.count)
        groups = encode_prompts(self.model, clip.tokenize(group_prompts(labels, recipe)))
        sizes = torch.tensor([len(task.columns) for task in labels.tasks])
        fixed = {
            "groups": groups,
            "group_graph": label_graph(groups, recipe.neighbours, recipe.self_weight),
            "membership": torch.eye(len(sizes)).repeat_interleave(sizes, 0),
        }
        for name, value in fixed.items():
            self.register_buffer(name, value, persistent=False)
        width = self.count * self.model.token_embedding.embedding_dim
        self.writer = nn.Sequential(
            nn.Linear(groups.shape[1], width), nn.ReLU(), nn.Linear(width, width)
        )

    def embed_labels(self) -> Tensor:
        groups = torch.func.functional_call(self.gcn, {"adjacency": self.group_graph}, self.groups)
        contexts = (self.membership @ self.writer(groups)).unflatten(1, (self.count, -1))
        return encode_in_context(self.model, self.tokens, contexts)


def group_prompts(labels: Labels, recipe: HspnetRecipe) -> list[str]:
    tasks = [task.name for task in labels.tasks]
    for name in recipe.groups.keys() - tasks:
        raise SurgError(f"surg.toml, [baselines.hspnet.groups]: {unknown('task', name, tasks)}")
    wordings = GROUPS | recipe.groups
    return [f"a photo of a {wordings.get(task, task.replace('_', ' '))}." for task in tasks]


def train(job: WorkflowJob) -> Iterator[Fitted]:
    clip, recipe = starting_clip(job), job.recipe

    def with_own_rates(training: Training) -> Training:
        groups = [
            group | {"lr": recipe.gcn_learning_rate if name == "gcn" else recipe.learning_rate}
            for name, part in training.model.named_children()
            for group in weight_groups(part, recipe.weight_decay)
        ]
        return replace(training, optimiser=torch.optim.Adam(groups, fused=True))

    for fitted in learn(job, lambda: Hspnet(clip, job.truth.labels, recipe), with_own_rates):
        yield save_encoder(job, clip.save, fitted)
