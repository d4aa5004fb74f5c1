import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fitsmith.vision import hardware
from fitsmith.vision.architecture import Architecture
from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.convnet import ConvNet
from fitsmith.vision.layout import Layout, with_side
from fitsmith.vision.plan import Plan
from fitsmith.vision.proposals import Design, DesignSampler

ROOT = Architecture(3, 1, (16, 16, 32), (1, 1, 1), (False, False, False))


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: False)


def scrambled(network, rng):
    """As after training: nothing is left at a value that would hide a mistake."""
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and not name.endswith("filters"):
            low = 0.5 if name.endswith("running_var") else -1
            tensor.copy_(torch.from_numpy(rng.uniform(low, 1, tensor.shape)))
    return network


@pytest.mark.parametrize("is_training", [False, True])
def test_a_child_computes_its_parents_function(is_training):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(8, 24, 20, 3), dtype=np.uint8)
    parent = ConvNet(ROOT, 4, (24, 20)).start(pixels, rng)
    images = parent.as_input(pixels)
    for change in [*reversed(dict(ROOT.changes())), "wider stage 1", "deeper stage 2"]:
        before = scrambled(parent, rng).train(is_training)(images)
        child = parent.grown(dict(parent.architecture.changes())[change], rng).train(is_training)
        assert sum(map(torch.numel, child.parameters())) > sum(
            map(torch.numel, parent.parameters())
        )
        assert before.std(0).min() > 1e-3
        torch.testing.assert_close(child(images), before, atol=1e-4, rtol=1e-4, msg=change)
        parent = child


@pytest.mark.parametrize(("change", "architecture"), list(ROOT.changes())[:3])
def test_what_a_child_adds_can_learn(change, architecture):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(8, 16, 16, 3), dtype=np.uint8)
    parent = scrambled(ConvNet(ROOT, 4, (16, 16)).start(pixels, rng), rng)
    child = parent.grown(architecture, rng)
    for _ in range(2):
        child.zero_grad()
        child(child.as_input(pixels)).square().mean().backward()
        for parameter in child.parameters():
            parameter.data -= 0.01 * parameter.grad
    for name, parameter in child.named_parameters():
        if name.startswith("stages.2") and name.endswith("filters"):
            assert parameter.grad.flatten(1).abs().sum(1).min() > 0, name


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 700), st.integers(1, 700), st.integers(4, 10**6), st.floats(9, 16))
def test_every_plan_makes_a_network_that_takes_its_sizes(height, width, n_images, compute):
    layout = Layout(with_side((height, width), min((height * width) ** 0.5, 224)), 1, None)
    plan = Plan.of(n_images, layout, 10**compute)
    network = ConvNet(plan.root, 2, plan.size).eval()
    with torch.no_grad():
        assert network.features(torch.zeros(1, 1, *plan.sizes[0])).shape == (
            1,
            plan.root.widths[-1],
        )
    assert plan.sizes[-1] == plan.size


def test_more_compute_buys_a_larger_network_and_larger_images():
    small, large = (Plan.of(50_000, Layout((200, 200), 3, None), c) for c in (1e13, 1e15))
    assert small.size < large.size
    assert small.root.operations(small.size) * 10 < large.root.operations(large.size)
    assert small.images < large.images


def test_the_optimiser_learns_which_change_pays():
    plan = Plan(1e12, (32, 32), ROOT, 1e5, 1e5, 10)
    parent = Design(ROOT, Augmentation())
    sampler, changes = DesignSampler(parent, plan, augment=False, has_learnt=False, seed=0), []
    sampler._penalty = lambda design: 0
    for _ in range(16):
        proposal = sampler.ask(parent)
        pays = proposal.change == "wider stage 3"
        sampler.tell(proposal, parent, 0.8 if pays else 1.05)
        parent = proposal.design if pays else parent
        changes.append(proposal.change)
    assert changes.count("wider stage 3") >= 7  # by chance, two
