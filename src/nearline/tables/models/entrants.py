"""From what the user asked for to the learners that a fit compares."""

from typing import NamedTuple, Self

from nearline.runtime import arguments
from nearline.runtime.errors import ArgumentError, option, option_name, spells_flags
from nearline.runtime.saved import Fields
from nearline.runtime.text import quoted
from nearline.tables.columns.problem import Roles, many
from nearline.tables.models.bases import BASIS_KINDS
from nearline.tables.models.catalogue import AUTO, BASES, MODELS, TASKS, models_for, sole_task
from nearline.tables.models.learner import Learner, only
from nearline.tables.models.terms.formula import parsed
from nearline.tables.reading.table import matching_names

_WITH_TERMS = "linear"


class Entrants(NamedTuple):
    """The user's choice of models. Which learners it means depends on the task, which the table may have to show."""

    model: str  # a name from the catalogue, or "auto"
    basis: str | None
    settings: Fields
    terms: str | None = None

    @classmethod
    def checked(cls, model: str, basis: str | None, settings: Fields, terms: str | None = None) -> Self:
        by_task = dict.fromkeys(name for task in TASKS for name in models_for(task))
        arguments.choice("model", model, [AUTO, *by_task])
        arguments.choice("basis", basis, [None, *BASES])
        if terms is None:
            return cls(model, basis, settings)
        if model not in (AUTO, _WITH_TERMS) or basis:
            raise ArgumentError(
                f"{option_name('terms')} goes with {option('model', _WITH_TERMS)}, and with no basis"
            )
        if settings not in ({}, {"alpha": 0}):
            raise ArgumentError(
                f"{option_name('terms')} is plain least squares, so it takes no {', '.join(settings)}"
            )
        return cls(_WITH_TERMS, None, {}, terms)

    def roles(self, given: Roles) -> Roles:
        """The roles of the columns, once the model and any terms have had their say."""
        given = given._replace(task=given.task or sole_task(self.model))
        if self.terms is None:
            return given
        formula = parsed(self.terms)
        if given.features is not None:
            raise ArgumentError(
                f"{option_name('terms')} names the columns, so leave out {option_name('features')}"
            )
        if formula.target is not None and not matching_names([str(given.target)], formula.target):
            raise ArgumentError(
                f"{option_name('terms')} begins with {quoted(formula.target)}, and the target is {quoted(given.target)}"
            )
        return given._replace(
            features=formula.columns(), categorical=[*many(given.categorical), *formula.categories]
        )

    def needing_all_rows(self) -> list[str]:
        """The short titles of the models that may be entered and cannot be streamed."""
        classes = self._classes(list(MODELS))
        return [cls.short_title or name for name, cls in classes.items() if cls.needs_all_rows]

    def check_for_dask(self) -> None:
        """Refuse a Dask table at once if the one model that was asked for needs all rows."""
        if self.model == AUTO:
            return
        cls = MODELS[self.model].load()
        if cls.needs_all_rows:
            other_way = f", or fit {cls.dask_estimator}" if cls.dask_estimator else ""
            raise ArgumentError(
                f"a table's {cls.short_title or self.model} model holds all its rows; "
                f"pass table.compute(){other_way}"
            )

    def learners(self, task: str, rows: int) -> list[Learner]:
        """The learners for a table of so many rows, the simplest first, each with its share of the settings."""
        names = models_for(task)
        if self.model not in (AUTO, *names):
            raise ArgumentError(
                f"{self.model} is not a model for {task}; choose from {', '.join(names)}, or set {option('task')}"
            )
        classes = self._classes(names)
        if self.basis and not any(cls.takes_basis for cls in classes.values()):
            curved = [name for name, listing in MODELS.items() if listing.load().takes_basis]
            raise ArgumentError(
                f"{option_name('basis')} goes with {_any_model_of(curved)}; "
                f"for regression use {option('model', self.basis)}"
            )
        learners = [cls(name, task, self._fixed_for(cls, rows)) for name, cls in classes.items()]
        for setting in self.settings:
            if not any(setting in learner.fixed for learner in learners):
                raise ArgumentError(f"{setting} is not a setting of {' or '.join(classes)}")
        return learners

    def _classes(self, names: list[str]) -> dict[str, type[Learner]]:
        """The class of the model that was asked for, or of each of `names` that "auto" compares."""
        if self.model != AUTO:
            return {self.model: MODELS[self.model].load_for(["terms"] if self.terms else [])}
        classes = {name: MODELS[name].load_for_auto() for name in names}
        return {name: cls for name, cls in classes.items() if cls.is_in_auto}

    def _fixed_for(self, cls: type[Learner], rows: int) -> Fields:
        if self.terms:
            return {"terms": self.terms}
        if not (self.basis and cls.takes_basis):
            return only(self.settings, cls.setting_names)
        basis = BASIS_KINDS[self.basis]
        return basis.usual_settings(rows) | only(self.settings, [*cls.setting_names, *basis.setting_names])


def _any_model_of(names: list[str]) -> str:
    """Several values of the option `model`, as the caller would spell them, with "or" between them."""
    first, *others = names
    return " or ".join([option("model", first), *(others if spells_flags() else map(quoted, others))])
