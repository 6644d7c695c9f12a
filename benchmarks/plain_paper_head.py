"""The `paper` head as it is usually written: torch.nn, a DataLoader, one fold at a time.

`paper_head.py` times it, and the tests hold surg's stacked trainer to its results.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class PlainHead(nn.Module):
    def __init__(self, video_width, text_width, mean, recipe):
        """`text_width` is None in the video setting."""
        super().__init__()
        d, hidden, rate = recipe.width, recipe.regressor_width, recipe.dropout

        def projection(width):
            return nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), nn.Linear(width, d))

        def attention():
            return nn.MultiheadAttention(d, recipe.attention_heads, bias=False, batch_first=True)

        def network(*widths):
            first, last = nn.Linear(*widths[:2]), nn.Linear(*widths[1:])
            return nn.Sequential(first, nn.GELU(), nn.Dropout(rate), last)

        self.video = projection(video_width)
        self.regressors = nn.ModuleList(network(d, hidden, 1) for _ in mean)
        for regressor, score in zip(self.regressors, mean, strict=True):
            nn.init.constant_(regressor[3].bias, score)
        self.text = text_width and projection(text_width)
        if self.text:
            self.aggregate, self.to_text, self.to_video = attention(), attention(), attention()
            self.comments_norm, self.video_norm, self.text_norm = (nn.LayerNorm(d) for _ in "123")
            self.w_v, self.w_t = nn.Linear(d, d, bias=False), nn.Linear(d, d, bias=False)
            self.fuse = network(2 * d, d, d)

    def forward(self, tokens, comments=None, absent=None):
        video = self.video(tokens)
        if self.text:
            text = self.text(comments)
            text = self.comments_norm(text + self.aggregate(text, text, text, absent, False)[0])
            v, t = self.w_v(video), self.w_t(text)
            video = self.video_norm(video + self.to_text(v, t, t, absent, False)[0])
            text = self.text_norm(text + self.to_video(t, v, v, None, False)[0])
            present = ~absent[..., None]
            text = (text * present).sum(1) / present.sum(1)
            hidden = self.fuse(torch.cat([video.mean(1), text], 1))
        else:
            hidden = video.mean(1)
        return torch.cat([regressor(hidden) for regressor in self.regressors], 1)


def plain_inputs(given):
    inputs = [torch.from_numpy(given.tokens)]
    if "comments" in given.reads:
        comments = [torch.from_numpy(vectors) for vectors in given.comments]
        padded = nn.utils.rnn.pad_sequence(comments, batch_first=True)
        counts = torch.tensor([len(vectors) for vectors in comments])
        inputs += [padded, torch.arange(padded.shape[1]) >= counts[:, None]]
    return inputs


def train_plainly(model, inputs, targets, job, recipe, sampler=None):
    """Leave `model` at its best epoch and return the curves. `sampler` fixes the clips' order."""
    targets = torch.tensor(targets, dtype=torch.float32)
    clips = TensorDataset(targets[job.rows["train"]], *(part[job.rows["train"]] for part in inputs))
    loader = DataLoader(clips, recipe.batch_size, shuffle=sampler is None, sampler=sampler)
    optimiser = torch.optim.AdamW(
        model.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay
    )
    curves, best = {"train_loss": [], "val_mae": []}, None
    for _ in range(recipe.epochs):
        model.train()
        losses = []
        for scores, *batch in loader:
            rated = scores.isfinite()
            loss = nn.functional.mse_loss(model(*batch)[rated], scores[rated])
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
            optimiser.step()
            losses.append(loss.item())
        model.eval()
        with torch.no_grad():
            errors = (
                model(*(part[job.rows["val"]] for part in inputs)) - targets[job.rows["val"]]
            ).abs()
        error = errors.nanmean(0).nanmean().item()
        if error < min(curves["val_mae"], default=np.inf):
            best = copy.deepcopy(model.state_dict())
        curves["train_loss"].append(float(np.mean(losses)))
        curves["val_mae"].append(error)
    model.load_state_dict(best)
    return curves


def load_weights(model, weights):
    """Give `model` the weights of one of surg's runs."""
    w = {name: torch.tensor(value) for name, value in weights.items()}
    count = len(model.regressors)
    state = {"video.1.weight": w["video"].T, "video.1.bias": w["video_bias"]}
    for k in range(count):
        state[f"regressors.{k}.0.weight"] = w["regressors"].T.chunk(count)[k]
        state[f"regressors.{k}.0.bias"] = w["regressors_bias"].chunk(count)[k]
        state[f"regressors.{k}.3.weight"] = w["score"].chunk(count)[k][None]
        state[f"regressors.{k}.3.bias"] = w["score_bias"][k, None]
    if model.text:
        for theirs, ours in {"text.1": "text", "fuse.0": "fuse_in", "fuse.3": "fuse_out"}.items():
            state |= {f"{theirs}.weight": w[ours].T, f"{theirs}.bias": w[f"{ours}_bias"]}
        for theirs, ours in {"weight": "", "bias": "_bias"}.items():
            state[f"comments_norm.{theirs}"] = w[f"comments_norm{ours}"]
            both = w[f"fused_norm{ours}"].chunk(2)
            state[f"video_norm.{theirs}"], state[f"text_norm.{theirs}"] = both
        text_keys, text_queries, text_values = w["cross_from_text"].T.chunk(3)
        video_queries, video_keys, video_out = w["cross_to_video"].flatten(0, 1).chunk(3)
        video_values = w["cross_values"].mT.flatten(0, 1)
        state |= {
            "w_v.weight": w["cross_video"].T,
            "w_t.weight": w["cross_text"].T,
            "aggregate.in_proj_weight": w["comments_qkv"].T,
            "aggregate.out_proj.weight": w["comments_out"].T,
            "to_text.in_proj_weight": torch.cat([video_queries, text_keys, text_values]),
            "to_text.out_proj.weight": video_out.T,
            "to_video.in_proj_weight": torch.cat([text_queries, video_keys, video_values]),
            "to_video.out_proj.weight": w["cross_out"].T,
        }
    model.load_state_dict(state)
