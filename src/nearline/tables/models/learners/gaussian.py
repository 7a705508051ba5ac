"""`--model gaussian`: regression on Gaussian bumps."""

from nearline.estimators.linear.bases import GaussianBasis
from nearline.runtime.saved import Fields
from nearline.tables.models.bases import BUMPS
from nearline.tables.models.learners.curves import ROWS_PER_TERM, CurveLearner
from nearline.tables.models.rows import CHOOSING_ROWS, EncodedRows

_CENTER_COUNTS = (4, 12, 40, 160)
_CENTERS_FOR_FEW_ROWS = 2
# Choosing among the bumps takes some two seconds a fold on so many rows × columns, and in so many they seldom win.
_MOST_CHOOSING_VALUES = 1_500_000


class GaussianLearner(CurveLearner):
    """Regression on Gaussian bumps, whose number and width are chosen."""

    title = "regression on Gaussian bumps"
    setting_names = ("n_centers", "width", "alpha")
    basis = BUMPS

    def terms(self, width: int) -> int:
        return BUMPS.terms({"n_centers": max(_CENTER_COUNTS)} | self.fixed, width)

    def objection_to_time(self, rows: int, width: int) -> str | None:
        if not self.fixed and min(rows, CHOOSING_ROWS) * width > _MOST_CHOOSING_VALUES:
            return f"placing bumps in {width:,} columns would take too long"
        return None

    def choose(self, rows: EncodedRows) -> Fields:
        counts = [count for count in _CENTER_COUNTS if count <= len(rows.y) / ROWS_PER_TERM]
        best = self.search(
            rows,
            GaussianBasis(width=self.fixed.get("width")),
            n_centers=self.values_to_try("n_centers", counts or [_CENTERS_FOR_FEW_ROWS]),
        )
        return {"n_centers": best.n_centers_, "width": best.width_, "alpha": best.alpha_}
