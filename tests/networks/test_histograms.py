import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from slicestack.inference.quantisation import _convert
from slicestack.inference.runtime import load_encoder
from slicestack.networks.embedder import Embedder
from slicestack.networks.histograms import Histograms, LesionHistograms


def shares(image):
    """(patch sizes, zones, darkest level, brightest level)."""
    roots = torch.stack(Histograms()(torch.tensor(image)[None])).numpy()
    tables = np.zeros((2, 3, 12, 12))
    tables[..., *np.triu_indices(12)] = roots.reshape(2, 3, -1) ** 2 - 1e-4
    return tables


def test_an_even_haze_is_told_from_stripes_of_the_same_mean():
    haze, stripes = np.full((2, 64, 64), 4 / 11, np.float32)
    stripes[::2], stripes[1::2] = 1 / 11, 7 / 11
    assert shares(haze)[..., 4, 4] == pytest.approx(1, abs=1e-4)
    assert shares(stripes)[..., 1, 7] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("zoom", [1, 3])
def test_a_patch_counts_by_its_area_at_any_size_and_by_its_place(zoom):
    middle, corner = np.zeros((2, 64, 64), np.uint8)
    middle[27:37, 27:37] = corner[2:12, 2:12] = 255
    middle, corner = (shares(x.repeat(zoom, 0).repeat(zoom, 1)) for x in (middle, corner))
    for found in (middle, corner):
        assert found[:, 0, 11, 11] == pytest.approx([(9 / 63) ** 2, (7 / 61) ** 2], abs=1e-5)
    assert (np.diff(middle[..., 11, 11]) > 0).all()
    assert (np.diff(corner[..., 11, 11]) < 0).all()


@given(st.integers(0, 99), st.integers(16, 100))
def test_turning_a_slice_changes_nothing(seed, size):
    image = np.random.default_rng(seed).integers(0, 256, (size, size), np.uint8)
    for turned in (image.T, image[::-1]):
        assert np.allclose(shares(turned.copy()), shares(image), atol=1e-5)


def drawing(outliner):
    """It draws a cell as lesion where the first feature is 1, and nothing where that is 0."""
    outliner.layer.weight.data[:, 0], outliner.layer.bias.data[:] = 100, -50 + 5 / 4


@pytest.mark.parametrize("size", [64, 224])
def test_a_drawn_lesion_is_measured_by_its_area_at_each_density(size):
    lesions, half = LesionHistograms(1), size // 2
    drawing(lesions.outliner)
    image, cells = torch.ones(1, size, size), torch.zeros(1, 1, 4, 4)
    image[:, : half + 6, : half // 2], image[:, : half + 6, half // 2 : half + 6] = 3 / 11, 8 / 11
    cells[..., :2, :2] = 1  # A quarter of the slice.
    above, below = [1 / 4] * 4 + [1 / 8] * 5 + [0] * 3, [0] * 3 + [1 / 8] * 5 + [1 / 4] * 4
    for roots in lesions(image, cells):
        assert (roots[0] ** 2).tolist() == pytest.approx(above[::-1] + below, abs=0.005)


def test_lesions_are_measured_alike_in_onnx_and_nearly_so_in_int8(tmp_path):
    torch.manual_seed(0)
    slices = np.random.default_rng(0).integers(0, 256, (3, 130, 130), np.uint8)
    embedder = Embedder(name="test_resnet", size=130, stages=2, lesions=True).freeze()
    torch.nn.init.normal_(embedder.lesions.outliner.layer.weight)
    assert embedder.widths[1:] == [24, 24]
    expected = embedder.encode(slices)[:, -48:]
    assert expected.max() > 0.1
    embedder.save(tmp_path, slices)
    (small := tmp_path / "int8").mkdir()
    _convert(tmp_path / "encoder.onnx", small / "encoder.onnx", iter([{"input": slices}]))
    assert np.array_equal(Embedder.load(tmp_path).encode(slices)[:, -48:], expected)
    for folder, gap in ((tmp_path, 1e-4), (small, 0.02)):
        assert np.allclose(load_encoder(folder, gpu=False)(slices)[:, -48:], expected, atol=gap)


def test_they_are_exact_in_onnx_in_int8_and_under_mixed_precision(tmp_path):
    slices = np.random.default_rng(0).integers(0, 256, (3, 130, 130), np.uint8)
    expected = torch.cat(Histograms()(torch.tensor(slices)), dim=1).numpy()
    embedder = Embedder(name="test_resnet", size=130, histograms=True).freeze()
    assert sum(embedder.widths[1:]) == expected.shape[1]
    embedder.save(tmp_path, slices)
    (small := tmp_path / "int8").mkdir()
    _convert(tmp_path / "encoder.onnx", small / "encoder.onnx", iter([{"input": slices}]))
    found = [load_encoder(folder, gpu=False)(slices) for folder in (tmp_path, small)]
    with torch.autocast("cpu"):
        found.append(Embedder.load(tmp_path).encode(slices))
    for embeddings in found:
        assert np.allclose(embeddings[:, embedder.widths[0] :], expected, atol=1e-5)
