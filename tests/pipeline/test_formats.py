"""What format version 1 stored still opens."""

import json

import numpy as np
import pytest
from omegaconf import OmegaConf
from support import chances_of, read_rows

from slicestack import Predictor


@pytest.fixture
def old_run(lab):
    """Format 1 had plain embeddings of whole slices, and none of the fields that tell of others."""
    run = lab.train("embedding=plain", "data.crop=false")
    for file in (run / "model/model.json", *lab.folder.glob("work/encoders/*/*/provenance.json")):
        plain = json.loads(
            file.read_text(),
            object_pairs_hook=lambda pairs: {
                k: v for k, v in pairs if k not in ("mirror", "flipped", "crop")
            },
        )
        file.write_text(json.dumps(plain | {"format": 1}))
    config = OmegaConf.load(run / "config.yaml")
    del config["embedding"], config["data"]["crop"]
    OmegaConf.save(config, run / "config.yaml")
    return run


def test_an_old_model_predicts_as_it_did(lab, old_run):
    scans = [lab.folder / row["scan"] for row in read_rows(old_run / "predictions.csv")]
    again = [result.probabilities["ill"] for result in Predictor.load(old_run).predict_many(scans)]
    assert np.allclose(again, chances_of(old_run / "predictions.csv")[:, 1], atol=1e-5)


def test_an_old_run_resumes_as_it_began_and_its_encoder_is_found(lab, old_run, capsys):
    expected = chances_of(old_run / "predictions.csv")
    for name in ("metrics.json", "fold.json", "predictions.csv"):
        (old_run / name).unlink()
    lab.train(into=old_run)
    assert np.array_equal(chances_of(old_run / "predictions.csv"), expected)
    assert not Predictor.load(lab.train("stage=aggregate")).manifest.members[0].mirror
    named = lab.train(f"encoder.checkpoint={old_run}", "embedding=plain")
    assert np.array_equal(chances_of(named / "predictions.csv"), expected)
    with pytest.raises(SystemExit):
        lab.train("embedding=rich", into=old_run)
    assert "embedding.stages was unset, and is 2" in capsys.readouterr().err
