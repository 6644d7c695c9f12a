"""The models that one process holds, each loaded once and the way its set was begun."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.device import resolve_device
from surg.extract.encoders import Encoder, Vision, load_text, load_vision, machine_choices
from surg.extract.job import ExtractionOptions
from surg.extract.scan import Scanner, choose_scan, load_scanner
from surg.progress import log

Loaded = TypeVar("Loaded")


class Models:
    """Keeps the latest model of each role, so that backbones do not pile up in memory."""

    def __init__(self) -> None:
        self._loaded: dict[str, tuple[object, Any]] = {}
        self._one_at_a_time = threading.Lock()  # torch's imports are not safe across threads

    def scanner(self, target: EntrySet, options: ExtractionOptions) -> Scanner:
        return self._get(
            "scan", "InceptionV3", target, options,
            choose=lambda device: choose_scan(device, options.exact),
            load=lambda device, machine: load_scanner(options.exact, machine, device),
        )  # fmt: skip

    def vision(self, target: EntrySet, options: ExtractionOptions, encoder: Encoder) -> Vision:
        return self._get(
            "vision", encoder.name, target, options,
            choose=partial(machine_choices, encoder, exact=options.exact),
            load=partial(load_vision, encoder),
        )  # fmt: skip

    def text(
        self, target: EntrySet, options: ExtractionOptions, encoder: Encoder
    ) -> Callable[[Sequence[str]], np.ndarray]:
        self._loaded.clear()  # texts come last
        return self._get(
            "text", encoder.name, target, options,
            choose=partial(machine_choices, encoder, exact=True), load=partial(load_text, encoder),
        )  # fmt: skip

    def _get(
        self,
        role: str,
        title: str,
        target: EntrySet,
        options: ExtractionOptions,
        choose: Callable[[str], Json],
        load: Callable[[str, Json], Loaded],
    ) -> Loaded:
        # The sets of two samplers differ in their frames, and share a model.
        model = [target.settings.get(key) for key in ("encoder", "weights")]

        def loaded(machine: Json) -> Loaded:
            identity = (model, machine, options.device, options.exact)
            if role not in self._loaded or self._loaded[role][0] != identity:
                self._loaded.pop(role, None)
                device = resolve_device(options.device)
                log.info("Loading %s on %s (%s)", title, device, machine["precision"])
                self._loaded[role] = identity, load(device, machine)
            return self._loaded[role][1]

        with self._one_at_a_time:
            if not target.path.exists():
                machine = choose(resolve_device(options.device))
                loaded(machine)  # a model that cannot load must leave no choice behind
                target.create(machine)
            # Whoever began the set decided, so no set mixes precisions or revisions.
            return loaded(target.attrs["machine"])
