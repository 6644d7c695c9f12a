"""The models that one process holds, each loaded once and the way its set was begun."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.device import resolve_device
from surg.extract.encoders import Encoder, Vision, load_text, load_vision, machine_choices
from surg.extract.encoders.precision import quick_precisions, safe_precision
from surg.extract.job import ExtractionOptions
from surg.extract.scan import Scanner, choose_scan, load_scanner
from surg.files import digest
from surg.progress import log


class Models:
    """Keeps the latest model of each role, so that backbones do not pile up in memory."""

    def __init__(self) -> None:
        self._loaded: dict[str, tuple[object, Any]] = {}
        self._scanner: tuple[object, Scanner] | None = None
        self._chosen: dict[str, Json] = {}
        self._one_at_a_time = threading.Lock()  # torch's imports are not safe across threads

    def scanner(self, target: EntrySet, options: ExtractionOptions) -> Scanner:
        """Each machine scans in its own quickest precision, whichever began the set."""
        with self._one_at_a_time:
            identity = (options.device, options.exact)
            if self._scanner is None or self._scanner[0] != identity:
                device = resolve_device(options.device)
                machine = choose_scan(device, options.exact)
                log.info("Scanning with InceptionV3 on %s (%s)", device, machine["precision"])
                self._scanner = identity, load_scanner(options.exact, machine, device)
            target.create({})
            return self._scanner[1]

    def vision(
        self,
        target: EntrySet,
        options: ExtractionOptions,
        encoder: Encoder,
        trial: Callable[[], np.ndarray | None],
    ) -> Vision:
        """`trial` gives real inputs, on which a new set's precision is chosen."""

        def choose(device: str, loaded: Callable[[Json], Vision]) -> Json:
            machine = machine_choices(encoder, options.exact)
            if options.exact or encoder.precision:
                return machine
            candidates = quick_precisions(encoder, device, machine.get("revision"))
            if not candidates or (inputs := trial()) is None:
                return machine
            return machine | safe_precision(
                candidates, lambda precision: loaded(machine | {"precision": precision}), inputs
            )

        load = partial(load_vision, encoder)
        return self._get("vision", encoder.name, target, options, choose, load)

    def text(
        self, target: EntrySet, options: ExtractionOptions, encoder: Encoder
    ) -> Callable[[Sequence[str]], np.ndarray]:
        self._loaded.clear()  # texts come last
        return self._get(
            "text", encoder.name, target, options,
            choose=lambda *_: machine_choices(encoder, exact=True),
            load=partial(load_text, encoder),
        )  # fmt: skip

    def _get[Loaded](
        self,
        role: str,
        title: str,
        target: EntrySet,
        options: ExtractionOptions,
        choose: Callable[[str, Callable[[Json], Loaded]], Json],
        load: Callable[[str, Json], Loaded],
    ) -> Loaded:
        # The sets of two samplers differ in their frames, and share a model.
        settings = [target.settings.get(key) for key in ("encoder", "weights")]
        model = digest([role, settings, options.device, options.exact])

        def loaded(machine: Json) -> Loaded:
            identity = (model, machine["precision"], machine.get("revision"))
            if role not in self._loaded or self._loaded[role][0] != identity:
                self._loaded.pop(role, None)
                device = resolve_device(options.device)
                log.info("Loading %s on %s (%s)", title, device, machine["precision"])
                self._loaded[role] = identity, load(device, machine)
            return self._loaded[role][1]

        with self._one_at_a_time:
            if not target.path.exists():
                machine = self._chosen.get(model) or choose(resolve_device(options.device), loaded)
                loaded(machine)  # a model that cannot load must leave no choice behind
                self._chosen[model] = machine
                target.create(machine)
            # Whoever began the set decided its precision and revision.
            return loaded(target.attrs["machine"])
