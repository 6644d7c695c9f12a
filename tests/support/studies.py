"""A small synthetic study of real video files, and an encoder simple enough to check by hand."""

import numpy as np
import torch
from support.videos import write_video

import surg


class Quarters(torch.nn.Module):
    """The mean colour of each quarter of the picture, times a weight."""

    def __init__(self, gain=1.0):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(gain))

    def forward(self, pixels):
        return self.gain * torch.nn.functional.avg_pool2d(pixels, 112).flatten(1)


def quarters(name="quarters", gain=1.0):
    plain = {"mean": (0, 0, 0), "std": (1, 1, 1)}
    return surg.encoder_from_module(name, Quarters(gain), normalisation=plain)


def quarters_by_hand(pixels):
    means = (pixels / 255).reshape(-1, 2, 112, 2, 112, 3).mean(axis=(2, 4))
    return np.moveaxis(means, -1, 1).reshape(len(pixels), -1)


def write_videos(folder, videos=3, frames=20):
    """Videos v0, v1, ... in the conventional place, each different."""
    for number in range(videos):
        write_video(folder / "videos" / f"v{number}.mp4", count=frames + number, seed=number)
    return folder


def extract(folder, encoder=None, sampler="uniform", **options):
    return surg.extract_features(
        folder, [encoder or quarters()], [sampler], device="cpu", **options
    )


def errors(extraction):
    return [problem.message for problem in extraction.problems if not problem.notice]


def cached_features(folder, name="quarters", sampler="uniform"):
    return dict(surg.open_cache(folder / "cache").features(name, sampler))


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for video in expected:
        np.testing.assert_array_equal(found[video], expected[video])
