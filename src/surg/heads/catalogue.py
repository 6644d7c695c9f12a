"""The heads and losses that a command can use: built in, named in surg.toml, or passed in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from surg.errors import Problem, SurgError, require_known
from surg.heads.contract import Head, Loss
from surg.heads.custom import head_from_module, loss_from_function
from surg.heads.custom.code import code_digest
from surg.heads.custom.importing import import_function
from surg.heads.registry import HEADS, LOSSES
from surg.heads.variants import amended, changes_to
from surg.runs.run import Method, Model
from surg.study.model import Kind, Study
from surg.study.settings import FILE_NAME
from surg.study.settings.base import SettingsTable
from surg.study.settings.workflow_heads import EndToEnd

SKILL_LOSS = "mse"  # what the default of the skill heads is called

AnyHead = str | Head
AnyLoss = str | Callable[..., Any]


class Catalogue:
    """Code that surg.toml names is imported only when it is needed."""

    def __init__(self, study: Study) -> None:
        self._study, self._settings = study, study.settings
        self._heads, self._losses = dict(HEADS), dict(LOSSES)
        place = f"{study.root / FILE_NAME}: "
        _require_free(f"{place}the head", [*self._settings.heads], HEADS)
        _require_free(f"{place}the loss", [*self._settings.losses], LOSSES)

    def add_heads(self, heads: AnyHead | Sequence[AnyHead]) -> list[str]:
        """Take in those that are objects, and give the names of all."""
        heads = _listed(heads)
        for head in heads:
            if not isinstance(head, str | Head):
                raise SurgError(
                    f"A head is a name, or comes from `surg.head_from_module`; {head!r} is neither."
                )
        passed = [head for head in heads if isinstance(head, Head)]
        _require_free("The head", [head.name for head in passed], HEADS)
        self._heads |= {head.name: _versioned(head) for head in passed}
        return [head if isinstance(head, str) else head.name for head in heads]

    def add_losses(self, losses: AnyLoss | Sequence[AnyLoss]) -> list[str | None]:
        """Take in those that are functions, and give the names of all. None is a head's default."""
        losses = _listed(losses)
        for loss in losses:
            if not isinstance(loss, str) and not callable(loss):
                raise SurgError(f"A loss is a name or a function; {loss!r} is neither.")
        given = [loss if isinstance(loss, str) else loss_from_function(loss) for loss in losses]
        passed = [loss for loss in given if isinstance(loss, Loss)]
        _require_free("The loss", [loss.name for loss in passed], LOSSES)
        self._losses |= {loss.name: loss for loss in passed}
        names = [loss if isinstance(loss, str) else loss.name for loss in given]
        known = [*self._losses, *self._settings.losses]
        require_known("loss", names, [*known, SKILL_LOSS] if self._study.ratings else known)
        return [name if name in known else None for name in names]

    def names(self, kind: Kind) -> list[str]:
        kinds = {name: head.kind for name, head in self._heads.items()}
        for name, table in self._settings.heads.items():
            kinds.setdefault(name, "skill" if table.input == "clip" else "workflow")
        return [name for name in kinds if kinds[name] == kind]

    def chosen(self, kind: Kind, names: Sequence[str]) -> list[Head]:
        """The heads of one kind among those names, or else the ones that are trained by default."""
        about = " and ".join(self._study.kinds)
        known = [name for asked in self._study.kinds for name in self.names(asked)]
        every = {*self._heads, *self._settings.heads}
        if others := [name for name in names if name in every and name not in known]:
            raise SurgError(
                f"The head '{others[0]}' is not for {about}, which this study is about."
            )
        require_known(f"{about} head", names, known)
        heads = [self.head(name) for name in self.names(kind) if name in names or not names]
        return [head for head in heads if names or self._is_default(head)]

    def _is_default(self, head: Head) -> bool:
        labels = self._study.labels
        return head.trains_by_default and (not head.suits or bool(labels and head.suits(labels)))

    def head(self, name: str) -> Head:
        if name not in self._heads:
            table = self._settings.heads[name]
            build = import_function(table.build, self._study.root, f"heads.{name}")
            head = head_from_module(name, build, **table.model_dump(exclude={"build"}))
            self._heads[name] = _versioned(head)
        return self._heads[name]

    def loss(self, name: str) -> Loss:
        if name not in self._losses:
            table = self._settings.losses[name]
            function = import_function(table.function, self._study.root, f"losses.{name}")
            if table.params:
                function = partial(function, **table.params)
            self._losses[name] = loss_from_function(function, name)
        return self._losses[name]

    def faults(self) -> list[Problem]:
        """Import all that surg.toml names, and say what cannot be."""
        loaders: list[Callable[[], object]] = [partial(self.head, n) for n in self._settings.heads]
        loaders += [partial(self.loss, name) for name in self._settings.losses]
        problems = []
        for load in loaders:
            try:
                load()
            except SurgError as error:
                problems.append(Problem(str(error)))
        return problems

    def recipe(self, head: Head) -> SettingsTable | None:
        return head.recipe(self._settings) if head.recipe else None

    def recipe_for(
        self, head: Head, model: Model, options: Mapping[str, Any] = {}
    ) -> tuple[SettingsTable | None, tuple[str, ...]]:
        """The model's recipe, and the keys of it that its variant and the `options` set."""
        changes = {**options, **changes_to(head, self._settings, model.set)}
        recipe = amended(head, self._settings, changes)
        if recipe and head.recipe_for:
            recipe = head.recipe_for(model, recipe)
        return recipe, tuple(changes)

    def method(self, model: Model) -> Method | None:
        """How `model` would be trained today. Code that is not at hand has no say."""
        if model.head not in self.names(model.kind):
            return None
        try:
            head = self.head(model.head)
            recipe, _ = self.recipe_for(head, model)
        except SurgError:  # its runs are scored all the same
            return None
        loss = None
        if model.loss in (*self._losses, *self._settings.losses):
            with suppress(SurgError):
                loss = self.loss(str(model.loss))
        return method_of(head, loss, recipe)


def method_of(head: Head, loss: Loss | None, recipe: SettingsTable | None) -> Method:
    """How a large model is fitted to the machine changes no result, and is left out."""
    settings = recipe.model_dump(mode="json", exclude={*EndToEnd.model_fields}) if recipe else {}
    return Method(settings, {"head": head.version} | ({"loss": loss.version} if loss else {}))


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _versioned(head: Head) -> Head:
    """As late as can be, since a script may define what its head calls after the head."""
    return replace(head, version=code_digest(head.source)) if head.source else head


def _require_free(what: str, names: Sequence[str], built_in: dict[str, Any]) -> None:
    for name in names:
        if name in built_in:
            raise SurgError(f"{what} '{name}' has the name of a built-in one. Give it another.")
        if names.count(name) > 1:
            raise SurgError(f"{what} '{name}' is given twice. Give each its own name.")
