import numpy as np
from support import chances_of


def test_a_3d_network_learns_in_float32_on_a_cpu(lab):
    volume = ("stage=volume", "network=plain", "volume.epochs=1")
    runs = (lab.train(*volume, f"trainer.precision={one}") for one in ("32-true", "bf16-mixed"))
    full, mixed = (chances_of(run / "predictions.csv") for run in runs)
    assert np.ptp(full[:, 0]) > 0
    np.testing.assert_array_equal(mixed, full)
