"""Whether a perceptron that takes the rows in order has entered a cycle.

Its next epoch depends only on its plane. So if further epochs bring it back to the very plane at which it stopped, it
would repeat them for ever.
"""

import numpy as np

from nearline.linear.perceptron.sources import RowSource
from nearline.linear.perceptron.state import (
    CONVERGED,
    IN_ORDER,
    LearnerClasses,
    PerceptronSettings,
    Progress,
    TrainingResult,
    WeightedLabels,
)
from nearline.linear.perceptron.training import Trainer
from nearline.runtime.arrays import Array

# The search takes at most so many epochs, and so many multiplications. Only small tables cycle in practice.
_MOST_EPOCHS = 64
_MOST_WORK = 1 << 22


def cycle_length(
    source: RowSource, labels: WeightedLabels, settings: PerceptronSettings, result: TrainingResult
) -> int:
    """The number of updates in the cycle of the first learner that has entered one, or 0 if none is found."""
    is_left = result.learners["status"] != CONVERGED
    left = result.learners[is_left]
    if settings.order != IN_ORDER or settings.l1_step or settings.decay != 1 or not len(left):
        return 0
    epochs = min(_MOST_EPOCHS, _MOST_WORK // (source.count * source.row_work * len(left)))
    start = result.progress.planes[is_left]
    if not (epochs and np.isfinite(start).all()):
        return 0

    def is_back(_: Array, planes: Array) -> Array:
        return (source.deciding(planes) == source.deciding(start)).all(axis=1)

    unending = settings._replace(tolerance=-np.inf, averages=False, log_stride=0)
    classes = LearnerClasses(left["label"], left["positive_weight"], left["negative_weight"])
    further = Trainer(source, labels, unending, must_stop=is_back).run(
        Progress.starting_at(start), classes, seed=0, epochs=epochs, threads=1, verify=False
    )
    lengths = further.learners["updates"][is_back(classes.labels, further.progress.planes)]
    return int(next(filter(None, lengths), 0))
