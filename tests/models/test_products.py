import pytest
import torch
from torch.nn import functional

from asr_sr_bench._kernels import products


@pytest.fixture(autouse=True)
def always_onednn(monkeypatch):
    monkeypatch.setattr(products, "_ONEDNN", torch.backends.mkldnn.is_available())
    monkeypatch.setattr(products, "_WORTHWHILE", 0)
    monkeypatch.setattr(products, "_QUERIES_A_BLOCK", 8)
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("ours", "plain", "shapes"),
    [
        (products.linear, functional.linear, [(2, 9, 16), (5, 16), (5,)]),
        (products.linear, functional.linear, [(9, 16), (5, 16)]),
        (products.attention, functional.scaled_dot_product_attention, [(2, 3, 19, 4), (2, 3, 30, 4), (2, 3, 30, 4)]),
        (
            products.mixture,
            lambda a, b: functional.scaled_dot_product_attention(a, b, b, scale=1),
            [(2, 5, 4), (2, 9, 4)],
        ),
    ],
)
def test_outputs_and_gradients_are_pytorchs(ours, plain, shapes):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    found, expected = ours(*inputs), plain(*inputs)
    torch.testing.assert_close(found, expected)
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(*(torch.autograd.grad(output, inputs, upstream) for output in (found, expected)))


@torch.no_grad()
def test_weights_are_never_rounded_and_never_stale():
    layer, inputs = products.Linear(64, 20), torch.randn(1, 3, 64)
    for change in (lambda weight: weight, lambda weight: weight.half(), torch.neg, lambda weight: weight + 1e-3):
        layer.weight.copy_(change(layer.weight))
        expected = functional.linear(inputs, layer.weight, layer.bias)
        torch.testing.assert_close(layer(inputs), expected, atol=2e-6, rtol=0)


def test_fast_layers_keep_names_order_and_tied_weights():
    network = torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.Linear(4, 4), torch.nn.Linear(4, 5, bias=False))
    network[2].weight = network[0].weight
    before = [(name, id(value)) for name, value in network.state_dict(keep_vars=True).items()]
    products.use_fast_products(network)
    assert type(network[1]) is type(network[2]) is products.Linear
    assert [(name, id(value)) for name, value in network.state_dict(keep_vars=True).items()] == before
