"""Classify whole CT scans from few labelled ones. Research software, not a medical device."""

from typing import TYPE_CHECKING

from slicestack.errors import UserError

if TYPE_CHECKING:
    from slicestack.inference.predictor import Predictor

__all__ = ["Predictor", "UserError"]


def __getattr__(name: str) -> object:
    """Import `Predictor` on first use, so that other commands start without ONNX Runtime."""
    if name == "Predictor":
        from slicestack.inference.predictor import Predictor

        return Predictor
    raise AttributeError(name)
