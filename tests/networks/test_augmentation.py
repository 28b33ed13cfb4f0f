import pytest
import torch

from slicestack.networks.augmentation import Augmentation, Draw

STILL = {"rotation": 0, "scale": 0, "shift": 0, "noise": 0}


def spot_places(**settings):
    """Where a spot 16 pixels right of the centre lands, as complex numbers."""
    torch.manual_seed(0)
    images = torch.zeros(300, 1, 65, 65)
    images[..., 31:34, 47:50] = 1
    moved = Augmentation(**STILL | settings)(images)[:, 0]
    offsets = torch.arange(65.0) - 32
    return (moved * (offsets + 1j * offsets[:, None])).sum(dim=(1, 2)) / moved.sum(dim=(1, 2))


def test_rotation_scale_shift_and_flip_reach_their_limits():
    assert spot_places(rotation=15).angle().rad2deg().abs().max() == pytest.approx(15, abs=0.4)
    assert [*spot_places(scale=0.1).abs().aminmax()] == pytest.approx([14.4, 17.6], abs=0.15)
    assert (spot_places(shift=10) - 16).imag.abs().max() == pytest.approx(10, abs=0.2)
    assert set(spot_places(flip=True).real.round().tolist()) == {-16, 16}


def test_noise_has_its_sigma():
    noisy = Augmentation(**STILL | {"noise": 0.01})(
        torch.full((8, 1, 64, 64), 51, dtype=torch.uint8)
    )
    assert (noisy.mean(), noisy.std()) == pytest.approx((0.2, 0.01), rel=0.03)


def test_a_batch_equals_its_items_and_the_kernel_blurs_or_sharpens():
    torch.manual_seed(0)
    augmentation, images = Augmentation(kernel=1), torch.rand(3, 2, 16, 16)
    warp = augmentation.draw(1, 16, "cpu").warp.repeat(3, 1, 1)
    blur, quiet = torch.tensor([1.0, 0, -1]), torch.zeros(3)
    together = augmentation.apply(images, Draw(warp, blur, quiet))
    for n in range(3):
        alone = augmentation.apply(images[[n]], Draw(warp[[n]], blur[[n]], quiet[[n]]))
        assert torch.allclose(alone[0], together[n])
    same = augmentation.apply(images[[0, 0, 0]], Draw(warp, blur, quiet))
    assert same.diff().abs().mean(dim=(1, 2, 3)).argsort().tolist() == [0, 1, 2]
