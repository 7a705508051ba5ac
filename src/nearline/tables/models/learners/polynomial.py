"""`--model polynomial`: regression on products of powers of the columns."""

from nearline.linear.design.powers import term_count
from nearline.runtime.saved import Fields
from nearline.tables.models.bases import POWERS
from nearline.tables.models.learners.curves import ROWS_PER_TERM, CurveLearner
from nearline.tables.models.rows import EncodedRows

_MOST_CHOSEN_DEGREE = 10
_MOST_CHOSEN_TERMS = 400
_FIRST_CURVED_DEGREE = 2  # unless this is affordable, the model is only linear regression again
# A fold trains on four fifths of the rows, and has two of those for each term.
_MOST_TERMS_PER_ROW = 0.4


class PolynomialLearner(CurveLearner):
    """Polynomial regression, of the best degree that has few enough terms."""

    title = "polynomial regression"
    setting_names = ("degree", "alpha")
    basis = POWERS

    def terms(self, width: int) -> int:
        return POWERS.terms({"degree": _FIRST_CURVED_DEGREE} | self.fixed, width)

    def most_terms(self) -> int:
        return super().most_terms() if "degree" in self.fixed else _MOST_CHOSEN_TERMS

    def objection_to_time(self, rows: int, width: int) -> str | None:
        if "degree" not in self.fixed:
            terms = self.terms(width)
            objection = f"degree {_FIRST_CURVED_DEGREE} already has {terms:,} terms"
            if terms > _MOST_CHOSEN_TERMS:
                return objection
            if terms > rows * _MOST_TERMS_PER_ROW:
                return f"{objection}, too many for {rows:,} rows"
        return super().objection_to_time(rows, width)

    def choose(self, rows: EncodedRows) -> Fields:
        most_terms = min(_MOST_CHOSEN_TERMS, len(rows.y) / ROWS_PER_TERM)
        basis = POWERS.make({"degree": 1}, rows.encoding)
        curved = [
            degree
            for degree in range(_FIRST_CURVED_DEGREE, _MOST_CHOSEN_DEGREE + 1)
            if term_count(rows.X.shape[1], degree, True, basis.indicators or ()) <= most_terms
        ]
        best = self.search(rows, basis, degrees=self.values_to_try("degree", [1, *curved]))
        return {"degree": best.degree_, "alpha": best.alpha_}
