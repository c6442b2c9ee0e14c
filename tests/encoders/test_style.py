import pytest

from tests.encoders import tiny

torch = pytest.importorskip("torch")


def test_an_image_takes_its_donor_s_channel_statistics_and_keeps_its_gradient():
    from unshortcut.encoders.image_network import swapped_style

    network = torch.nn.Sequential(torch.nn.Conv2d(3, 5, 3), torch.nn.Identity())
    images, donors = (tiny.normalised(tiny.pictures(4, seed), 16) for seed in (0, 1))
    plain = network(images)
    with swapped_style(network, donors):
        styled = network(images.requires_grad_())
    for statistic in (torch.mean, torch.std):
        expected = statistic(network(donors), (2, 3))
        torch.testing.assert_close(statistic(styled, (2, 3)), expected, atol=1e-4, rtol=1e-3)
    assert torch.corrcoef(torch.stack([styled[0, 0].ravel(), plain[0, 0].ravel()]))[0, 1] > 0.999
    assert styled.requires_grad
    torch.testing.assert_close(network(images), plain)
