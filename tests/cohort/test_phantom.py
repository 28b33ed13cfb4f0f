import numpy as np
import pytest
from scipy import ndimage

from slicestack.cohort.phantom import Phantom


@pytest.mark.parametrize("grade", [1, 4])
def test_only_the_lesions_tell_the_grades_apart(grade):
    phantom = Phantom(size=64)
    healthy, empty, affine = phantom.draw(7, 0)
    ill, mask, same_affine = phantom.draw(7, grade)
    assert not empty.any()
    assert np.array_equal(affine, same_affine)
    assert (ill - healthy)[mask].mean() > 150
    far = ~ndimage.binary_dilation(mask, np.ones((3, 3, 3)), iterations=4)
    assert far.mean() > 0.3
    assert np.array_equal(ill[far], healthy[far])


def test_harder_lesions_are_smaller_and_on_fewer_slices():
    easy, hard = (
        np.array([Phantom(size=64, slices=(16, 16), difficulty=d).draw(n, 1)[1] for n in range(5)])
        for d in (0, 1)
    )
    assert 0 < hard.sum() < easy.sum() / 4
    assert hard.any(axis=(1, 2)).mean() < easy.any(axis=(1, 2)).mean() < 0.7
