"""From a name, a table in surg.toml or a torch module to an `Encoder`."""

import copy
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from surg.errors import SurgError, require_known
from surg.extract.encoders.checkpoint import SUFFIXES
from surg.extract.encoders.encoder import Encoder
from surg.extract.encoders.records import RECORDS, TRAINED
from surg.extract.hub import Repo
from surg.study.model import Study
from surg.study.settings.encoders import EncoderSettings

if TYPE_CHECKING:
    from torch import nn

HUB_ID = re.compile(r"(?:hf-hub:)?(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")


def find_encoder(
    name: str | Encoder, weights: str | None = None, study: Study | None = None
) -> Encoder:
    """The encoder called `name`, with other `weights` if given. Loads no model."""
    if isinstance(name, str) and name not in RECORDS:  # which has the text encoder too
        require_known("backbone", [name], _names(study))
    if isinstance(name, Encoder):
        encoder = name
    elif study and name in study.settings.encoders:
        encoder = _described(name, study, has_weights=bool(weights))
    elif name in TRAINED:
        encoder = _trained(name, study, has_weights=bool(weights))
    else:
        encoder = RECORDS[name].encoder
    if weights and encoder.library == "torch":
        raise SurgError(f"'{encoder.name}' is a module with its own weights. Leave `weights` out.")
    return _with_weights(replace(encoder, file=None), weights, Path()) if weights else encoder


def find_recorded(name: str, weights: str | None, study: Study | None) -> Encoder:
    """`find_encoder` for a cache's record, which names weights inside the study from its folder."""
    if weights and study and (study.root / weights).exists():
        weights = str(study.root / weights)
    return find_encoder(name, weights, study)


def encoder_from_module(
    name: str,
    module: nn.Module,
    *,
    normalisation: str | dict[str, Any],
    kind: Literal["image", "video"] = "image",
) -> Encoder:
    """An encoder for `extract_features`, keyed by the module's weights and behaviour as of now.

    The module maps normalised float32 (n, 3, 224, 224) to (n, D), or for `kind="video"`,
    (n, 16, 3, 224, 224) to (n, steps, D). `normalisation` is as in surg.toml.
    """
    from surg.extract.encoders.network import module_identity

    if isinstance(module, type) or not hasattr(module, "state_dict"):
        raise SurgError(f"The encoder '{name}' must be a torch module that is built already.")
    require_known("kind of encoder", [kind], ("image", "video"))
    try:
        pixels = EncoderSettings.model_validate({"normalisation": normalisation}).normalisation
    except ValidationError as error:
        raise SurgError(f"The normalisation of '{name}': {error.errors()[0]['msg']}.") from None
    frozen = copy.deepcopy(module).float().cpu().eval()
    architecture = type(module).__qualname__
    encoder = Encoder(name, kind, "torch", architecture, frozen, "the module's output", pixels)
    return replace(encoder, options=module_identity(frozen))


def _names(study: Study | None) -> list[str]:
    built_in = [name for name, record in RECORDS.items() if record.encoder.kind != "text"]
    described = study.settings.encoders if study else {}
    return list(dict.fromkeys([*built_in, *TRAINED, *described]))


def _trained(name: str, study: Study | None, has_weights: bool) -> Encoder:
    like, command = TRAINED[name]
    folder = (study.runs_dir if study else Path("runs")) / name
    if not has_weights and not folder.is_dir():
        raise SurgError(f"'{name}' is what `{command}` writes to {folder}. Run that first.")
    return replace(RECORDS[like].encoder, name=name, source=folder)


def _described(name: str, study: Study, has_weights: bool) -> Encoder:
    described = study.settings.encoders[name]
    like = described.architecture or name
    if described.library:
        encoder = _from_library(name, described)
    elif like in TRAINED:
        encoder = _trained(like, study, has_weights or bool(described.weights))
    elif like in RECORDS:
        encoder = RECORDS[like].encoder
    else:
        raise SurgError(
            f"surg.toml: [encoders.{name}] needs `library` (timm, transformers or open_clip), or "
            f"one of these as its `architecture`: {', '.join(RECORDS)}."
        )
    encoder = replace(
        encoder,
        name=name,
        normalisation=described.normalisation or encoder.normalisation,
        file=described.file,
        options=described.options,
        prefix=described.prefix,
        ignore=tuple(described.ignore),
        precision=described.precision,
        tap=described.tap,
    )
    if described.weights and not has_weights:
        return _with_weights(encoder, described.weights, study.root)
    return encoder


def _from_library(name: str, described: EncoderSettings) -> Encoder:
    assert described.library
    # A video architecture keeps its adapter, whether it is named as "videomae" or "VideoMAEModel".
    if described.library == "transformers":
        architecture = (described.architecture or "").lower()
        for built_in, record in RECORDS.items():
            if record.encoder.kind == "video" and architecture.startswith(built_in):
                return record.encoder
    return Encoder(
        name, "image", described.library, described.architecture, Path(), "the model's own"
    )


def _with_weights(encoder: Encoder, weights: str, root: Path) -> Encoder:
    path = (root / Path(weights).expanduser()).absolute()
    source: Path | Repo = path
    if not path.exists():
        on_hub = HUB_ID.fullmatch(weights)
        if not on_hub or path.suffix in SUFFIXES:
            raise SurgError(
                f"The weights of '{encoder.name}' are not at {path}. Give a folder, a file or a "
                "hub id such as owner/model."
            )
        source = Repo(on_hub[1], on_hub[2])
        if isinstance(encoder.source, Repo) and source == Repo(encoder.source.id):
            return encoder  # the default, spelt out
    return replace(encoder, source=source)
