"""The errors, the times and the targets, as Markdown for docs/accuracy.md."""

import math

from benchmarks.tables.measuring import (
    ADDITIVE,
    BOOSTING,
    DEFAULT,
    EBM_DEFAULT,
    EBM_TWO_BAGS,
    ESTIMATOR,
    PATIENCE,
    Contest,
)
from benchmarks.tables.splits import TABLES, read_split

FAILED = "FAILED"

# The targets.
MEAN_ERROR = 0.97
WORST_ERROR = 1.15
ERROR_OVER_EBM = 1
SPEED_OVER_EBM = 20
TIME_OVER_BOOSTING = 3
BOOSTING_FITS = 6  # five folds and the last fit: what a score and a model cost with boosting


def report(names, *, seed, with_ebm, finishes_ebm):
    """Measure the named tables and print the results. Return the names of the fits that failed."""
    splits = {name: split for name in names if (split := read_split(TABLES[name], seed))}
    if not splits:
        return []
    compared = [DEFAULT, ADDITIVE, ESTIMATOR]
    if with_ebm:
        compared.append(EBM_TWO_BAGS)
    print(f"\nThe error on held-out rows, over that of boosting, with seed {seed}:\n")
    _print_header(["Table", "The default's choice"], ["Boosting's error", *map(_capitalised, compared)])
    results = {}
    with Contest() as contest:
        for name, split in splits.items():
            results[name] = contest.measure(
                split, with_ebm=with_ebm, patience=None if finishes_ebm else PATIENCE
            )
            _print_row(name, *_error_cells(results[name], compared))
    means = (_geometric_mean(_error_ratios(results, fit)) for fit in compared)
    _print_row("**Geometric mean**", "", "", *(f"**{_figure(mean, '.3f')}**" for mean in means))
    print_times(results)
    print_targets(results)
    return [
        f"{name}: {fit}" for name, row in results.items() for fit, result in row.items() if result is None
    ]


def print_times(results):
    """Print the seconds of every fit. `results` has the `Result` of each table and fit."""
    fits = list(next(iter(results.values())))
    headings = [_capitalised(fit) for fit in fits]
    if EBM_DEFAULT in fits:
        headings.append("EBM's default over the estimator")
    print("\nThe seconds that a fit takes:\n")
    _print_header(["Table"], headings)
    for name, row in results.items():
        _print_row(name, *_time_cells({name: row}, fits))
    _print_row("**Sum**", *(f"**{cell}**" for cell in _time_cells(results, fits)))


def print_targets(results):
    """Print each measure beside its target. `results` has the `Result` of each table and fit."""
    print(f"\nThe targets, on {len(results)} of the {len(TABLES)} tables:\n")
    _print_header(["Measure"], ["Measured", "Target"])
    ratios = _error_ratios(results, DEFAULT)
    _print_ceiling("Geometric mean of our error over boosting's", _geometric_mean(ratios), MEAN_ERROR)
    worst = math.nan if any(map(math.isnan, ratios)) else max(ratios)
    _print_ceiling("The worst table", worst, WORST_ERROR)
    if EBM_DEFAULT in next(iter(results.values())):
        over_ebm = _geometric_mean(_error_ratios(results, ADDITIVE, EBM_TWO_BAGS))
        _print_ceiling(
            "Geometric mean of the error of `--model additive` over EBM's", over_ebm, ERROR_OVER_EBM
        )
        _print_speed(results)
    cost = _seconds(results, DEFAULT) / (BOOSTING_FITS * _seconds(results, BOOSTING))
    _print_ceiling(
        f"The default fit's summed time over that of {BOOSTING_FITS} fits of boosting",
        cost,
        TIME_OVER_BOOSTING,
    )


def _print_ceiling(measure, value, most):
    _print_row(measure, _figure(value, ".3f"), f"at most {most:g}" + ("" if value <= most else " MISSED"))


def _print_speed(results):
    target = f"at least {SPEED_OVER_EBM}×"
    if not _speed(results) >= SPEED_OVER_EBM:
        # A lower bound that falls short proves nothing.
        target += " UNDECIDED" if _was_stopped(results, EBM_DEFAULT) else " MISSED"
    _print_row(
        "The summed time of EBM's default fit over the additive estimator's", _speed_cell(results), target
    )


def _error_cells(row, compared):
    chosen = row[DEFAULT].chosen if row[DEFAULT] else FAILED
    ratios = (_figure(_error(row[fit]) / _error(row[BOOSTING]), ".3f") for fit in compared)
    return [chosen, _figure(_error(row[BOOSTING]), ",.5g"), *ratios]


def _time_cells(results, fits):
    cells = [_bound(results, fit) + _figure(_seconds(results, fit), ",.2f") for fit in fits]
    if EBM_DEFAULT in fits:
        cells.append(_speed_cell(results))
    return cells


def _speed_cell(results):
    speed = _speed(results)
    if math.isnan(speed):
        return FAILED
    # Rounded down, so that a bound stays one, but not for an error in the last bit.
    return f"{_bound(results, EBM_DEFAULT)}{math.floor(round(speed, 9)):,}×"


def _speed(results):
    return _seconds(results, EBM_DEFAULT) / _seconds(results, ESTIMATOR)


def _bound(results, fit):
    return "over " if _was_stopped(results, fit) else ""


def _was_stopped(results, fit):
    return any(row[fit] and row[fit].was_stopped for row in results.values())


# A fit that failed counts as NaN, and so does every figure that rests on it.


def _error(result):
    return result.error if result else math.nan


def _error_ratios(results, fit, peer=BOOSTING):
    return [_error(row[fit]) / _error(row[peer]) for row in results.values()]


def _geometric_mean(ratios):
    return math.prod(ratios) ** (1 / len(ratios))


def _seconds(results, fit):
    return sum(row[fit].seconds if row[fit] else math.nan for row in results.values())


def _figure(value, form):
    return FAILED if math.isnan(value) else format(value, form)


def _capitalised(name):
    return name[0].upper() + name[1:]


def _print_header(of_words, of_figures):
    _print_row(*of_words, *of_figures)
    print("|" + "---|" * len(of_words) + "--:|" * len(of_figures), flush=True)


def _print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)
