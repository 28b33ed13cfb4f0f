"""An encoder and an aggregator as one network, for tuning end to end."""

from torch import Tensor, nn

from slicestack.networks.aggregators import Aggregator
from slicestack.networks.encoder import Encoder


class TwoStage(nn.Module):
    """Only the aggregator and the encoder's last `blocks` learn; batch-norm statistics stay."""

    def __init__(self, encoder: Encoder, aggregator: Aggregator, blocks: int) -> None:
        from timm.models import group_parameters

        super().__init__()
        self.encoder, self.aggregator = encoder.freeze(), aggregator.train()
        backbone = encoder.backbone
        groups = group_parameters(
            backbone, backbone.group_matcher(coarse=False), return_values=True
        )
        for number in sorted(groups)[-blocks:]:
            for parameter in groups[number]:
                parameter.requires_grad_(True)

    def train(self, mode: bool = True) -> "TwoStage":
        super().train(mode)
        self.encoder.eval()
        return self

    def forward(self, stacks: Tensor) -> Tensor:
        """(scans, depth, size, size) in [0, 1] -> (scans, classes) logits."""
        embeddings = self.encoder(stacks.flatten(0, 1))
        logits: Tensor = self.aggregator(embeddings.unflatten(0, stacks.shape[:2]))
        return logits
