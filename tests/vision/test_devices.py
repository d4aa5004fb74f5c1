import pickle

import numpy as np
import pytest
import torch

import fitsmith as fs
from fitsmith.vision import hardware, training
from fitsmith.vision.gpu import Stepper
from fitsmith.vision.network import Network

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
    monkeypatch.setattr(training.time, "perf_counter", lambda: now[0])
    clock = training._Clock(10, setup_is_free=False)
    now[0] = 6
    assert clock.share_used(was_setup=True, queued=0) == 0
    now[0] = 6.01
    assert clock.share_used(was_setup=False, queued=0) == pytest.approx(0.01 / 4, rel=0.01)


@needs_gpu
@pytest.mark.parametrize("read", [torch.Tensor.sum, torch.Tensor.item])
def test_each_step_is_taken_once_whether_or_not_it_can_be_a_graph(read):
    total = torch.zeros((), device="cuda")
    stepper = Stepper(lambda value: total.add_(read(value)), total.device)
    for value in 1.0, 10.0, 100.0:
        stepper(torch.tensor(value, device="cuda"))
    assert total.item() == 111
    assert torch.rand(1, device="cuda") < 1  # a failed capture can leave the generator unusable


@needs_gpu
def test_a_gpu_and_a_processor_agree(quick, shapes):
    images, labels = shapes(seed=1)
    model = quick(device="cuda").fit(*shapes())
    on_gpu = model.predict_proba(images)
    np.testing.assert_allclose(
        model.set_params(device="cpu").predict_proba(images), on_gpu, atol=0.05
    )
    assert model.score(images, labels) > 0.95
