import torch

from sifivits.config.schema import PeriodDiscriminatorConfig
from sifivits.modules import cpu_convolution
from sifivits.sifigan.discriminators import PeriodDiscriminator


def test_matrix_products_equal_the_convolutions(monkeypatch):
    network = PeriodDiscriminator(PeriodDiscriminatorConfig(max_channels=256), period=7)
    wave, results = torch.randn(2, 2000, requires_grad=True), []
    for width in (256, 257):
        monkeypatch.setattr(cpu_convolution, "MIN_WIDTH", width)
        score, features = network(wave)
        results.append((score, features, torch.autograd.grad(score.sum(), wave)))
    torch.testing.assert_close(*results)
