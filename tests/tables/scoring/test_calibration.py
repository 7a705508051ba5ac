"""The names under which a calibration is stored are part of the model file format."""

import numpy as np

from nearline.tables.scoring.calibration import Calibration


def test_the_stored_names_and_their_order():
    saved = Calibration.of(errors=np.array([-2.0, 1.0]), confidences=np.array([0.7, 0.3])).saved()
    assert list(saved) == ["errors", "confidences"]
    restored = Calibration.restored(saved)
    assert restored.errors.tolist() == [1, 2]
    assert restored.confidences.tolist() == [0.3, 0.7]
