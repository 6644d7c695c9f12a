"""Comments and prompts. Each text is keyed by its wording, so an edit encodes that text alone."""

from collections.abc import Iterable

from surg.cache import Cache, DamagedEntry
from surg.cache.sets import EntrySet
from surg.extract.encoders import Encoder
from surg.extract.job import Options, encoder_settings
from surg.extract.models import Models
from surg.files import digest
from surg.progress import progress

PER_ENTRY = 256  # few files, and little lost to a kill


def text_set(cache: Cache, encoder: Encoder) -> EntrySet:
    # Texts are few, so they are always encoded in full precision.
    return cache.set_for("texts", encoder.name, encoder_settings(cache, encoder, exact=True))


def encode_texts(
    target: EntrySet, encoder: Encoder, texts: Iterable[str], options: Options, models: Models
) -> int:
    """Add the texts that `target` lacks, and return how many those were."""
    known = set()
    for key, entry in target.entries().items():
        try:
            entry.verify()
            known.update(entry.attrs["texts"])
        except DamagedEntry:
            target.set_aside(key, entry)
    # By length, so that batches need little padding.
    missing = sorted({t for t in texts if digest(t) not in known}, key=lambda t: (len(t), t))
    if missing:
        encode = models.text(target, options, encoder)
        with progress(encoder.name, len(missing), "texts") as advance:
            for start in range(0, len(missing), PER_ENTRY):
                batch = missing[start : start + PER_ENTRY]
                keys = [digest(text) for text in batch]
                with target.write(digest(keys), "texts", {"texts": keys}) as draft:
                    draft.append(features=encode(batch))
                advance(len(batch))
    for key in target.damaged_keys():
        target.unmark(key)
    return len(missing)
