"""Comments and prompts. Each text is keyed by its wording, so an edit encodes that text alone."""

from collections.abc import Iterable, Sequence

from surg.cache import Cache, DamagedEntry
from surg.cache.sets import EntrySet
from surg.extract.encoders import Encoder
from surg.extract.job import ExtractionOptions, encoder_settings
from surg.extract.models import Models
from surg.files import digest
from surg.progress import progress

PER_ENTRY = 256  # few files, and little lost to a kill


def text_set(cache: Cache, encoder: Encoder) -> EntrySet:
    # Texts are few, so they are always encoded in full precision.
    return cache.set_for("texts", encoder.name, encoder_settings(cache, encoder, exact=True))


def missing_texts(target: EntrySet, texts: Iterable[str]) -> list[str]:
    """Those that `target` lacks, by length, so that batches need little padding."""
    known = set()
    for key, entry in target.entries().items():
        try:
            entry.verify()
            known.update(entry.attrs["texts"])
        except DamagedEntry:
            target.set_aside(key, entry)
    for key in target.damaged_keys():  # their texts are missing now, and so are encoded again
        target.unmark(key)
    missing = {text for text in texts if digest(text) not in known}
    return sorted(missing, key=lambda text: (len(text), text))


def encode_texts(
    target: EntrySet,
    encoder: Encoder,
    texts: Sequence[str],
    options: ExtractionOptions,
    models: Models,
) -> None:
    encode = models.text(target, options, encoder)
    with progress(encoder.name, len(texts), "texts") as advance:
        for start in range(0, len(texts), PER_ENTRY):
            batch = texts[start : start + PER_ENTRY]
            keys = [digest(text) for text in batch]
            with target.write(digest(keys), "texts", {"texts": keys}) as draft:
                draft.append(features=encode(batch))
            advance(len(batch))
