from unittest.mock import patch

import numpy as np
import pytest
import timm
import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf
from safetensors.torch import save_file
from support import ROOT

from slicestack.errors import UserError
from slicestack.inference.runtime import load_encoder
from slicestack.networks.aggregators import GatedAttention
from slicestack.networks.embedder import Embedder
from slicestack.networks.encoder import Encoder
from slicestack.networks.export import export
from slicestack.networks.pretrained import find_weights
from slicestack.networks.two_stage import TwoStage


def configured(group):
    files = sorted((ROOT / "conf" / group).glob("*.yaml"))
    return [
        pytest.param({k: v for k, v in OmegaConf.load(f).items() if k != "name"}, id=f.stem)
        for f in files
    ]


def slices(count=3, size=32):
    return np.random.default_rng(0).integers(0, 256, (count, size, size), np.uint8)


@pytest.mark.parametrize("config", configured("aggregator"))
def test_every_aggregator_finds_one_odd_slice_and_exports(config, tmp_path):
    torch.manual_seed(0)
    aggregator = instantiate(config, features=6, depth=5, classes=3)
    targets = torch.arange(150) % 3
    stacks = 0.2 * torch.randn(150, 5, 6)
    stacks[torch.arange(150), torch.randint(5, (150,)), targets] += 4
    optimiser = torch.optim.Adam(aggregator.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(aggregator(stacks[:100]), targets[:100]).backward()
        optimiser.step()
    logits = aggregator.eval()(stacks[100:])
    assert (logits.argmax(dim=1) == targets[100:]).float().mean() > 0.9
    assert torch.allclose(aggregator(stacks[100:101]), logits[:1], atol=1e-4)
    export(aggregator, stacks[:7], tmp_path / "head")  # Raises if the graph disagrees.


@pytest.mark.parametrize("config", configured("network"))
def test_every_3d_network_takes_a_shallow_stack_and_exports(config, tmp_path):
    network, stacks = instantiate(config, classes=3), torch.tensor(slices(8, 16)).view(2, 4, 16, 16)
    assert network(stacks).shape == (2, 3)
    export(network, stacks, tmp_path / "head")


def test_centred_pooling_favours_the_middle_and_keeps_the_scale():
    plain, centred = (Encoder(name="test_resnet", size=32, centred=on) for on in (False, True))
    spots = torch.eye(9).view(9, 1, 3, 3)
    assert torch.allclose(plain.pooled(spots), torch.full((9, 1), 1 / 9))
    shares = torch.tensor([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) / 16
    assert torch.allclose(centred.pooled(spots).view(3, 3), shares)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_vit"])
def test_an_encoder_is_the_same_saved_loaded_and_exported(name, centred, tmp_path):
    encoder = Encoder(name=name, size=96, centred=centred).freeze()
    encoder.save(tmp_path, slices(2, 96))
    embeddings = encoder(torch.tensor(slices(5, 96))).numpy()
    assert embeddings.shape == (5, encoder.features)
    for encode in (Embedder.load(tmp_path).encode, load_encoder(tmp_path, gpu=False)):
        assert np.allclose(encode(slices(5, 96)), embeddings, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_embeddings(tmp_path):
    Encoder(name="resnet18", size=64).save(tmp_path, slices(2, 64))
    on_cpu, on_gpu = (load_encoder(tmp_path, gpu)(slices(5, 64)) for gpu in (False, True))
    assert np.allclose(on_cpu, on_gpu, atol=1e-4)


def test_a_local_weights_file_is_loaded_with_its_colours_summed(tmp_path):
    weights = timm.create_model("resnet10t").state_dict()
    save_file(weights, tmp_path / "w.safetensors")
    encoder = Encoder(name="resnet10t", size=32, weights=tmp_path / "w.safetensors")
    assert torch.allclose(
        encoder.backbone.conv1[0].weight[:, 0], weights["conv1.0.weight"].sum(dim=1)
    )
    with pytest.raises(UserError, match="does not hold weights for resnet18"):
        Encoder(name="resnet18", size=32, weights=tmp_path / "w.safetensors")


def test_a_failed_download_stops_with_what_to_do():
    with (
        patch("slicestack.networks.pretrained.try_to_load_from_cache", return_value=None),
        patch("slicestack.networks.pretrained.hf_hub_download", side_effect=ConnectionError),
        pytest.raises(UserError, match=r"encoder\.weights=FILE"),
    ):
        find_weights("resnet18.tv_in1k")


def test_fine_tuning_moves_the_last_blocks_and_no_statistics():
    aggregator = GatedAttention(
        features=(encoder := Encoder(name="resnet18", size=32)).features, depth=3, classes=2
    )
    torch.nn.init.normal_(aggregator.head.weight)
    network = TwoStage(encoder, aggregator, blocks=1).train()
    before = {name: value.clone() for name, value in encoder.state_dict().items()}
    network(torch.tensor(slices(6)).view(2, 3, 32, 32)).sum().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    moved = [name for name, value in encoder.state_dict().items() if not value.equal(before[name])]
    assert len({tuple(name.split(".")[1:3]) for name in moved}) == 1
    assert not [name for name in moved if "running" in name]
