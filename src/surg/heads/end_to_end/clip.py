"""The paper's model: both towers of CLIP, trained together with the label graph."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import open_clip
import torch
from open_clip.transformer import text_global_pool
from torch import Tensor, nn

from surg.errors import SurgError
from surg.extract.encoders.checkpoint import TRAINING_RECORD
from surg.extract.encoders.clip import Clip, load_clip
from surg.files import new_folder, write_json
from surg.heads.contract import Fitted
from surg.heads.workflow.frames import (
    WorkflowJob,
)
from surg.heads.workflow.graph import Classifier, Gcn, Readout, cosine_vectors
from surg.heads.workflow.learn import learn
from surg.runs.files import encoder_checksum
from surg.study.settings.workflow_heads import GraphRecipe


def starting_clip(job: WorkflowJob) -> Clip:
    """The job's CLIP, with everything that its recipe keeps fixed frozen."""
    assert job.inputs.encoder
    clip = load_clip(job.inputs.encoder)
    model, last = clip.model, getattr(job.recipe, "last_blocks", None)
    if not isinstance(model, open_clip.CLIP) or model.text_pool_type != "argmax":
        raise SurgError(
            f"The weights of {job.model.backbone} have a text tower of another kind than CLIP's, "
            "which cannot be fine-tuned. Use it frozen, with `surg extract`."
        )
    if last is not None:
        # open_clip counts the projection as a group, and the embeddings as the first.
        model.lock_image_tower(min(last + 1, len(model.visual.layer_groups()) - 1))
        model.lock_text_tower(min(last, len(model.transformer.resblocks)) + 1)
    for fixed in (model.token_embedding, model.logit_scale, model.logit_bias):
        if fixed is not None:
            fixed.requires_grad_(False)
    if job.recipe.gradient_checkpointing:
        model.set_grad_checkpointing()
    return clip


def encode_prompts(model: Any, tokens: Tensor, embedded: Tensor | None = None) -> Tensor:
    """`model.encode_text`, without the padding: no token attends to a later one.

    `embedded` stands in for the embeddings of `tokens`, where some of them are learned.
    """
    length = int(tokens.argmax(1).max()) + 1
    hidden = model.token_embedding(tokens) if embedded is None else embedded
    hidden = hidden[:, :length] + model.positional_embedding[:length]
    hidden = model.transformer(hidden, attn_mask=model.attn_mask[:length, :length])
    pooled = model.ln_final(text_global_pool(hidden, tokens))
    project = model.text_projection
    return project(pooled) if isinstance(project, nn.Linear) else pooled @ project


def context_tokens(clip: Clip, prompts: Sequence[str], count: int) -> Tensor:
    """Each prompt with `count` placeholders instead of its "a photo of"."""
    texts = (re.sub(r"^a photo of ", "", prompt, flags=re.IGNORECASE) for prompt in prompts)
    return clip.tokenize(["x " * count + text for text in texts])


def encode_in_context(model: Any, tokens: Tensor, context: Tensor) -> Tensor:
    """Encode `context_tokens`, with `context` (prompts, count, token width) in the placeholders."""
    embedded = model.token_embedding(tokens)
    parts = embedded[:, :1], context.to(embedded.dtype), embedded[:, 1 + context.shape[1] :]
    return encode_prompts(model, tokens, torch.cat(parts, 1))


class ClipClassifier(Classifier):
    """Logits are `scale` times a cosine. Without one, CLIP's own scale goes on learning."""

    tokens: Tensor

    def __init__(
        self,
        clip: Clip,
        prompts: Sequence[str],
        scale: float | None = None,
        graph: GraphRecipe | None = None,
    ) -> None:
        super().__init__(Readout())
        self.model, self.prepare, self.scale = clip.model, clip.prepare, scale
        self.model.logit_scale.requires_grad_(scale is None)
        self.register_buffer("tokens", clip.tokenize(prompts), persistent=False)
        self.gcn: nn.Module = nn.Identity()
        if graph:
            with torch.no_grad():
                self.gcn = Gcn(encode_prompts(self.model, self.tokens), graph)

    def embed(self, frames: Tensor) -> Tensor:
        return self.model.encode_image(self.prepare(frames))

    def embed_labels(self) -> Tensor:
        return encode_prompts(self.model, self.tokens)

    def label_vectors(self) -> Tensor:
        scale = self.scale or self.model.logit_scale.exp()
        return cosine_vectors(self.gcn(self.embed_labels()), scale)


def finetuned(job: WorkflowJob) -> Iterator[Fitted]:
    return finetune_clip(job, job.recipe.scale, job.recipe)


def finetuned_no_gcn(job: WorkflowJob) -> Iterator[Fitted]:
    return finetune_clip(job, job.recipe.scale)


def finetune_clip(
    job: WorkflowJob, scale: float | None = None, graph: GraphRecipe | None = None
) -> Iterator[Fitted]:
    clip, prompts = starting_clip(job), wording_of(job)
    for fitted in learn(job, lambda: ClipClassifier(clip, prompts, scale, graph)):
        yield save_encoder(job, clip.save, fitted)


def wording_of(job: WorkflowJob) -> Sequence[str]:
    """The prompts of the job's labels, which may be those of one task."""
    task, prompts = job.truth.task, job.inputs.wording
    return prompts[task.columns.start : task.columns.stop] if task else prompts


def save_encoder(job: WorkflowJob, save: Callable[[Path], None], fitted: Fitted) -> Fitted:
    """Keep the encoder as it is now, as a backbone for `extract` and `predict`."""
    assert job.storage
    details = fitted.details
    folder = f"encoders/{job.model.head}-{job.storage.key}-epoch-{details.best_epoch}"
    if details.averaged:
        folder += "-averaged"
    if job.hardware.leads:
        with new_folder(job.storage.runs_dir / folder, replace=True) as draft:
            save(draft)
            write_json(draft / TRAINING_RECORD, job.storage.seen)
            details = replace(details, encoder_checksum=encoder_checksum(draft))
    # That is another model than the paper's, so its rows say so.
    if (last := getattr(job.recipe, "last_blocks", None)) is not None:
        blocks = "1 block" if last == 1 else f"{last} blocks"
        details = replace(details, encoder_state=f"last {blocks} fine-tuned")
    return replace(fitted, details=replace(details, encoder=folder))
