"""The network, for a stack of folds. `benchmarks/plain_paper_head.py` is the same one in torch.nn.

Shapes: F folds, B clips, T video tokens, M comments, H attention heads, d the width.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm

from surg.heads.inputs import Inputs
from surg.heads.skill.paper.stack import Weights
from surg.study.settings.skill_heads import PaperRecipe


@dataclass(frozen=True)
class Clips:
    """Every clip after the first LayerNorm, which has no weights and so need run only once."""

    video: Tensor  # (clips, T, width)
    comments: Tensor | None = None  # (clips, M, width), padded
    present: Tensor | None = None  # (clips, M) bool


def prepare(inputs: Inputs, device: str) -> Clips:
    video = _normalised(torch.from_numpy(inputs.tokens))
    if (
        "comments" not in inputs.reads
    ):  # the mean over time commutes with the projection that follows
        return Clips(video.mean(dim=1, keepdim=True).to(device))
    vectors = [torch.from_numpy(of_video) for of_video in inputs.comments]
    comments = _normalised(torch.nn.utils.rnn.pad_sequence(vectors, batch_first=True))
    present = torch.arange(comments.shape[1]) < torch.tensor([len(c) for c in vectors])[:, None]
    return Clips(video.to(device), comments.to(device), present.to(device))


def initial_weights(
    clips: Clips, mean: np.ndarray, recipe: PaperRecipe, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Uniform within 1 / sqrt(inputs), as torch's Linear. Matrices are (inputs, outputs)."""
    d, heads, hidden = recipe.width, recipe.attention_heads, recipe.regressor_width
    weights = {"score_bias": mean}

    def draw(name: str, fan_in: int, *shape: int) -> None:
        weights[name] = (random.random(shape, np.float32) * 2 - 1) / fan_in**0.5

    def linear(name: str, fan_in: int, fan_out: int) -> None:
        draw(name, fan_in, fan_in, fan_out)
        draw(f"{name}_bias", fan_in, fan_out)

    linear("video", clips.video.shape[-1], d)
    linear("regressors", d, len(mean) * hidden)
    draw("score", hidden, len(mean) * hidden)
    if clips.comments is not None:
        linear("text", clips.comments.shape[-1], d)
        linear("fuse_in", 2 * d, d)
        linear("fuse_out", d, d)
        for name in ("comments_qkv", "cross_from_text"):
            draw(name, d, d, 3 * d)
        for name in ("comments_out", "cross_video", "cross_text", "cross_out"):
            draw(name, d, d, d)
        draw("cross_to_video", d, 3 * heads, d // heads, d)
        draw("cross_values", d, heads, d, d // heads)
        for name, size in {"comments_norm": d, "fused_norm": 2 * d}.items():
            weights |= {name: np.ones(size), f"{name}_bias": np.zeros(size)}
    return {name: value.astype(np.float32) for name, value in weights.items()}


def dropout_width(clips: Clips, dimensions: int, recipe: PaperRecipe) -> int:
    """How many units of one clip are subject to dropout."""
    return dimensions * recipe.regressor_width + (0 if clips.comments is None else recipe.width)


class PaperNetwork:
    """One forward pass."""

    def __init__(self, weights: Weights, recipe: PaperRecipe) -> None:
        self.times, self.vectors, self.recipe = weights.times, weights.vectors(), recipe

    def __call__(self, clips: Clips, rows: Tensor, keep: Tensor | None = None) -> Tensor:
        """Score the clips `rows` (F, B). `keep` (F, B, dropout_width) is the dropout mask."""
        hidden = self._linear(_pick(clips.video, rows), "video")
        if clips.comments is not None and clips.present is not None:
            present = clips.present[rows.flatten()]
            text = self._linear(_pick(clips.comments, rows), "text")
            pooled = self._co_attend(hidden, self._aggregate(text, present), present)
            pooled = self._affine(pooled.view(*rows.shape, -1), "fused_norm")
            hidden = gelu(self._linear(pooled, "fuse_in"))
            if keep is not None:
                hidden = hidden * keep[..., -self.recipe.width :]
            hidden = self._linear(hidden, "fuse_out")
        hidden = gelu(self._linear(hidden, "regressors"))
        if keep is not None:
            hidden = hidden * keep[..., : hidden.shape[-1]]
        terms = (hidden * self.vectors["score"]).unflatten(2, (-1, self.recipe.regressor_width))
        return terms.sum(dim=3) + self.vectors["score_bias"]

    def _linear(self, rows: Tensor, name: str) -> Tensor:
        return self.times(rows, name).add_(self.vectors[f"{name}_bias"])

    def _affine(self, rows: Tensor, name: str) -> Tensor:
        return torch.addcmul(self.vectors[f"{name}_bias"], rows, self.vectors[name])

    def _aggregate(self, text: Tensor, present: Tensor) -> Tensor:
        """Self-attention across each clip's comments: (F, B M, d) in and out."""
        qkv = self.times(text, "comments_qkv").view(
            *present.shape, 3, self.recipe.attention_heads, -1
        )
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        attended = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, present[:, None, None]
        )
        attended = self.times(attended.transpose(1, 2).reshape(text.shape), "comments_out")
        return self._affine(_normalised(text + attended), "comments_norm")

    def _co_attend(self, video: Tensor, text: Tensor, present: Tensor) -> Tensor:
        """Video attends to text and text to video; returns both, pooled: (F B, 2 d).

        A clip has many more tokens than comments. So the four matrices that attention applies to
        every token are applied, transposed, to the comments instead: (x Q) . k = x . (k Q').
        """
        (clips, M), F = present.shape, len(text)
        B, H, d = clips // F, self.recipe.attention_heads, self.recipe.width
        tokens = self.times(video, "cross_video").view(clips, -1, d)

        # Per head: the keys and values that the video reads, and the queries that read the video.
        heads = self.times(self.times(text, "cross_text"), "cross_from_text")
        heads = heads.view(F, B * M, 3 * H, -1).transpose(1, 2).reshape(F * 3 * H, B * M, -1)
        wide = self.times(heads, "cross_to_video").view(F, 3 * H, B, M * d).transpose(1, 2)
        probes, values = wide.reshape(clips, 3 * H * M, d).split([2 * H * M, H * M], dim=1)
        logits = torch.bmm(probes, tokens.mT).view(clips, 2, H, M, -1) * (d // H) ** -0.5
        of_text, of_video = logits.unbind(1)

        shares = of_text.masked_fill(~present[:, None, :, None], -torch.inf).softmax(dim=2)
        video = torch.baddbmm(video.view_as(tokens), shares.flatten(1, 2).mT, values)

        read = torch.bmm(of_video.softmax(dim=3).flatten(1, 2), tokens)
        read = read.view(F, B, H, M * d).transpose(1, 2).reshape(F * H, B * M, d)
        read = self.times(read, "cross_values").view(F, H, B * M, -1).transpose(1, 2)
        text = text + self.times(read.reshape(text.shape), "cross_out")

        share = present / present.sum(dim=1, keepdim=True)
        text = (_normalised(text).view(clips, M, d) * share[..., None]).sum(dim=1)
        return torch.cat([_normalised(video).mean(dim=1), text], dim=1)


def _normalised(rows: Tensor) -> Tensor:
    return layer_norm(rows, rows.shape[-1:])


def _pick(clips: Tensor, rows: Tensor) -> Tensor:
    """(clips, tokens, width) -> (F, B tokens, width)."""
    return clips.index_select(0, rows.flatten()).view(len(rows), -1, clips.shape[-1])
