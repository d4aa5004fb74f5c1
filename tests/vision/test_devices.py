import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import fitsmith as fs
from fitsmith.task import Task
from fitsmith.vision import hardware, training
from fitsmith.vision.architecture import Architecture
from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.convnet import ConvNet
from fitsmith.vision.data import Data, Pixels
from fitsmith.vision.gpu import Stepper
from fitsmith.vision.network import Network
from fitsmith.vision.outputs import Classes
from fitsmith.vision.plan import GPU

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture
def room_for(monkeypatch):
    """Makes a network run out of memory on more than so many images."""
    embed = Network.embed

    def limit(n_images):
        def limited(network, images):
            if len(images) > n_images:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return embed(network, images)

        monkeypatch.setattr(Network, "embed", limited)

    return limit


def test_batches_that_do_not_fit_are_split(quick, fitted, shapes, room_for):
    images, labels = shapes(seed=1)
    expected = fitted.predict_proba(images)
    room_for(20)
    np.testing.assert_allclose(fitted.predict_proba(images), expected, atol=0.02)
    model = quick().fit(*shapes(30))
    assert model.leaderboard()["error"].isna().all()
    assert model.score(images, labels) > 0.9


def test_with_no_room_at_all_the_cause_is_named(quick, shapes, room_for):
    room_for(1)
    with pytest.raises(ValueError, match=r"out of memory.*device='cpu'"):
        quick().fit(*shapes(30))


def test_a_model_from_another_gpu_predicts_here(fitted, shapes, tmp_path):
    images, moved = shapes(6)[0], pickle.loads(pickle.dumps(fitted))
    moved.device = moved.model_.settings["device"] = "cuda:63"
    moved.save(tmp_path / "m.fitsmith")
    for model in moved, fs.load(tmp_path / "m.fitsmith"):
        assert model.device == "cuda:63"
        np.testing.assert_array_equal(model.predict_proba(images), fitted.predict_proba(images))
    with pytest.raises(ValueError, match="device is 'cuda:63', but PyTorch finds"):
        moved.fit(*shapes(6))


@pytest.mark.parametrize(
    ("name", "found"),
    [(None, "cuda:0"), ("cuda:1", "cuda:1"), ("cuda:2", "cuda:0"), ("cpu", "cpu")],
)
def test_a_machine_with_fewer_gpus_uses_one_that_it_has(monkeypatch, name, found):
    for function, answer in {"is_available": True, "device_count": 2, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, function, lambda answer=answer: answer)
    assert str(hardware.device_named(name)) == found


def test_a_slow_first_step_skips_none_of_the_schedule(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(training.clock, "now", lambda: now[0])
    clock = training._Pace(10, setup_is_free=False)
    now[0] = 6
    assert clock.share_used(was_setup=True, queued=0) == 0
    now[0] = 6.01
    assert clock.share_used(was_setup=False, queued=0) == pytest.approx(0.01 / 4, rel=0.01)


def test_a_mixed_image_has_as_much_of_its_neighbours_label_as_of_its_pixels():
    augmentation, images = Augmentation(mixes=True), torch.arange(40.0).view(-1, 1, 1, 1)
    draws = torch.from_numpy(augmentation.draw(np.arange(40), np.random.default_rng(0)))
    mixed, borrowed = augmentation.apply(images.expand(-1, 3, 16, 24), draws)
    assert 0.05 < borrowed.mean() < 0.3
    labels = images.flatten()
    torch.testing.assert_close(mixed.mean((1, 2, 3)), labels.lerp(labels.roll(1), borrowed))


def test_a_gpus_recipe_learns_and_its_model_is_stored_whole(quick, shapes, monkeypatch, tmp_path):
    recipe = replace(GPU, width_step=16, batch_factor=1)  # or it is slow here
    monkeypatch.setattr("fitsmith.vision.search.CPU", recipe)
    (images, labels), model = shapes(seed=1), quick().fit(*shapes(30))
    assert "with CutMix" in model.summary()
    assert model.score(images, labels) > 0.9
    model.save(tmp_path / "m.fitsmith")
    loaded = fs.load(tmp_path / "m.fitsmith").predict_proba(images)
    np.testing.assert_array_equal(loaded, model.predict_proba(images))
    model.model_.network.shifted = False
    assert not np.array_equal(loaded, model.predict_proba(images))


def test_a_replayed_step_learns_what_a_fresh_one_does(shapes, monkeypatch):
    """Like a CUDA graph, a trace repeats the operations on tensors and none of the Python."""

    class Tracer(Stepper):
        trace = None

        def __call__(self, *inputs):
            if self.trace is None and self._inputs:
                self.trace = make_fx(self._step)(*inputs)
            else:
                with torch.no_grad():
                    (self.trace or self._step)(*inputs)
            self._inputs = inputs

    def trained():
        rng, images, pixels = np.random.default_rng(0), shapes(8)[0], Pixels((16, 16, 3), 8, True)
        pixels.append(images)
        data = Data(
            pixels,
            np.arange(8) % 3,
            Classes(Task.classification(3)),
            np.arange(8),
            np.arange(8),
            "cpu",
        )
        network = ConvNet(Architecture(3, 1, (16,), (1,), (False,)), 3, (16, 16))
        run = training.Run(network.start(images, rng), Augmentation(3, 2, mixes=True), rng)
        training.train(data, run, training.Schedule(40, 10, 8, ((16, 16),)), 1, math.inf)
        return network.state_dict()

    expected = trained()
    monkeypatch.setattr(training, "Stepper", Tracer)
    torch.testing.assert_close(trained(), expected, atol=0, rtol=0)


@needs_gpu
@pytest.mark.parametrize("is_replayable", [False, True])
def test_each_step_is_taken_once(is_replayable):
    total = torch.zeros((), device="cuda")
    stepper = Stepper(total.add_, total.device, is_replayable)
    for value in 1.0, 10.0, 100.0:
        stepper(torch.tensor(value, device="cuda"))
    assert total.item() == 111


@needs_gpu
def test_a_gpu_and_a_processor_agree(quick, shapes):
    images, labels = shapes(seed=1)
    model = quick(device="cuda").fit(*shapes())
    on_gpu = model.predict_proba(images)
    np.testing.assert_allclose(
        model.set_params(device="cpu").predict_proba(images), on_gpu, atol=0.05
    )
    assert model.score(images, labels) > 0.95
