import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from support import checkpoints
from support.caches import fill_cache
from support.checkpoints import checkpoint, library_model
from support.encoders import FRAMES, assert_close, normalised, with_weights
from support.studies import extract, write_videos

import surg
from surg.errors import SurgError
from surg.extract.attention import Attention
from surg.extract.encoders.attention_weights import attention_weights

TRANSFORMERS = ["videomae", "vivit", "xclip", "vjepa2", "dinov2", "dinov3", "clip"]
FRAME, ROW, COLUMN = 10, 1, 5


def drawn_to_red(name, folder):
    """A checkpoint in which every query is the same, and keys are large for red patches alone."""
    model = checkpoints.BUILDERS[name](folder)
    with torch.no_grad():
        for key, weight in model.named_parameters():
            is_gain = weight.ndim == 1 and key.endswith("weight")
            weight.fill_(is_gain)
            if weight.ndim >= 4 and weight.shape[1] == 3:  # the patch embedding: red less blue
                weight[0, 0], weight[0, 2] = 1, -1
            elif key.endswith(("query.bias", "q_proj.bias", "in_proj_bias")):
                weight[:16] = 1
            elif key.endswith(("key.weight", "k_proj.weight")):
                weight[:, 0] = 0.3
            elif key.endswith("in_proj_weight"):
                weight[16:32, 0] = 0.3
    if name == "clip":
        checkpoints.edit_weights(folder, lambda _: model.state_dict())
    else:
        model.save_pretrained(folder)
    return with_weights(name, folder)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_planted_patch_is_found_in_its_place_and_frame(name, tmp_path):
    frames = np.full((16, 224, 224, 3), (0, 0, 255), np.uint8)
    frames[FRAME : FRAME + 2, 32 * ROW : 32 * ROW + 32, 32 * COLUMN : 32 * COLUMN + 32] = 255, 0, 0
    weights = attention_weights(drawn_to_red(name, tmp_path), frames)
    assert weights.shape == (16, 7, 7)
    brightest = np.argwhere(weights > weights.max() / 2).tolist()
    assert brightest == [[FRAME, ROW, COLUMN], [FRAME + 1, ROW, COLUMN]]


def test_maps_equal_the_librarys_eager_attention():
    def last_layer(name, pixels):
        model = hf.AutoModel.from_pretrained(checkpoint(name), attn_implementation="eager")
        return model(pixels, output_attentions=True).attentions[-1].mean(1)

    def ours(name):
        return attention_weights(with_weights(name, checkpoint(name)), FRAMES)

    after_registers = last_layer("dinov3", normalised(FRAMES))[:, 0, 5:]
    assert_close(ours("dinov3"), after_registers.reshape(16, 7, 7), 1e-6)
    by_step = last_layer("videomae", normalised(FRAMES)[None]).mean(1).reshape(8, 7, 7)
    assert_close(ours("videomae"), by_step.repeat_interleave(2, 0), 1e-6)


def test_the_picture_lights_the_patch_under_its_own_frame():
    weights = np.zeros((16, 7, 7), np.float32)
    weights[FRAME, ROW, COLUMN] = 1
    frames = np.zeros((16, 224, 224, 3), np.uint8)
    frames[FRAME, 32 * ROW : 32 * ROW + 32, 32 * COLUMN : 32 * COLUMN + 32, 2] = 255
    picture = Attention(frames, np.arange(16.0), {r"$\mine$": weights}).picture()
    red, _, blue = np.moveaxis(np.asarray(picture, int), -1, 0)
    patch, light = np.argwhere(blue - red > 200), np.argwhere(red - blue > 30)
    down, across = light.mean(0) - patch.mean(0)
    assert across == pytest.approx(0, abs=2)
    assert down == pytest.approx(7 * np.ptp(patch[:, 0]), rel=0.1)  # one frame's height


def test_a_study_shows_its_first_two_transformers(tmp_path):
    write_videos(tmp_path, videos=1)
    extract(tmp_path)
    for label, name in zip("abcd", ["resnet50", "vjepa2", "dinov2", "clip"], strict=True):
        extract(tmp_path, name, weights=checkpoint(name), name=label)
        if name == "resnet50":
            with pytest.raises(SurgError, match="holds no transformer backbone"):
                surg.attention_maps(tmp_path, "v0")
    shown = surg.attention_maps(tmp_path, "v0", out=tmp_path / "maps.png", device="cpu")
    assert list(shown.maps) == ["b", "c"]
    frames = surg.open_cache(tmp_path / "cache").frames()["v0"]
    dinov2 = with_weights("dinov2", checkpoint("dinov2"))
    assert_close(shown.maps["c"], attention_weights(dinov2, frames))
    with Image.open(tmp_path / "maps.png") as picture:
        assert picture.width > 8 * 128
    with pytest.raises(SurgError, match="'resnet50' has no attention"):
        surg.attention_maps(tmp_path, "v0", ["a"])
    with pytest.raises(SurgError, match=r"no video 'v9'\. It has v0"):
        surg.attention_maps(tmp_path, "v9")


def test_weights_that_changed_since_extraction_are_not_drawn(tmp_path):
    library_model("dinov2").save_pretrained(tmp_path / "weights")
    extract(write_videos(tmp_path, videos=1), "dinov2", weights=tmp_path / "weights")
    checkpoints.dinov2(tmp_path / "weights", seed=1)
    with pytest.raises(SurgError, match="have changed"):
        surg.attention_maps(tmp_path, "v0")


def test_a_cache_without_pixels_says_how_to_get_them(tmp_path):
    fill_cache(tmp_path, features={"v0": np.ones((16, 4))})
    with pytest.raises(SurgError, match="--keep-frames"):
        surg.attention_maps(tmp_path, "v0")
