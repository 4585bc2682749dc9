"""What is learnt about a model, and that no single odd answer does lasting harm."""

import pytest

from foldline._base.settings import validate
from foldline._engine.models.limits import Models, Window
from foldline._store import Store
from foldline._wire.overflow import Overflow


class Rig:
    def __init__(self):
        self.now, self.store = 0.0, Store(":memory:")
        self.models = self.restarted()

    def restarted(self):
        return Models(validate({"window": 32_000}), self.store, lambda: self.now)


@pytest.fixture
def rig():
    return Rig()


def test_a_dearer_tokenizer_counts_at_once_and_is_stored_when_confirmed(rig):
    rig.models.calibrate("m", 1000, 1300)
    assert (rig.models.scale("m"), rig.restarted().scale("m")) == (1.3, 1.0)
    rig.models.calibrate("m", 2000, 2600)
    assert rig.restarted().scale("m") == 1.3


def test_one_odd_usage_figure_is_forgotten_at_the_next(rig):
    rig.models.calibrate("m", 1000, 2500)
    rig.models.calibrate("m", 1100, 1100)
    assert rig.models.scale("m") == rig.restarted().scale("m") == 1.0


def test_a_wrong_stored_scale_recovers(rig):
    rig.store.save_scale("m", 3.0)
    for counted in (1000, 1050, 1200):
        rig.models.calibrate("m", counted, int(counted * 1.1))
    assert rig.restarted().scale("m") == pytest.approx(1.1)


def test_cut_prompts_never_lower_the_scale(rig, caplog):
    rig.store.save_scale("m", 1.4)
    for counted in range(12_000, 50_000, 200):
        rig.models.calibrate("m", counted, 16_386)
    assert rig.models.scale("m") == 1.4
    assert caplog.text.count("cutting prompts") == 1


@pytest.mark.parametrize("reported", [0, 10, 1000, 1024, 5000, 100_000])
def test_a_usage_figure_that_never_changes_teaches_nothing(rig, caplog, reported):
    rig.models.self_hosted("m")
    for counted in range(100, 30_000, 300):
        for _ in range(2):
            rig.models.calibrate("m", counted, reported)
            assert (rig.models.scale("m"), rig.models.window("m").tokens) == (1, 32_000)
    assert rig.models.wants_window("m") == bool(caplog.text) == (1000 <= reported <= 5000)


@pytest.mark.parametrize(
    "said",
    [Overflow(), Overflow(300), Overflow(32_000), Overflow(32_000, 10**9), Overflow(of_bytes=True)],
)
def test_a_refusal_tightens_something_and_then_lapses(rig, said):
    def state(models):
        return models.window("m"), models.scale("m"), models.max_bytes

    before = state(rig.models)
    rig.models.overflowed("m", said, 5000, 500, 200_000)
    assert state(rig.models) != before == state(rig.restarted())
    rig.now += 601
    assert state(rig.models) == before


def test_a_lesson_learnt_twice_lasts_longer(rig):
    for _ in range(2):
        rig.models.overflowed("m", Overflow(4096), 5000, 500, 0)
        rig.now += 601
    assert rig.models.window("m") == Window(4096, "overflow error")


def test_the_servers_new_word_voids_old_refusals(rig):
    rig.models.overflowed("m", Overflow(4096), 5000, 500, 0)
    rig.models.found("m", Window(8192, "/props"))
    assert rig.models.window("m") == Window(8192, "/props")


def test_only_so_many_models_are_remembered(rig):
    for n in range(2000):
        rig.models.found(f"m{n}", Window(4096, "/props"))
    assert (rig.models.window("m0").source, rig.models.window("m1999").source) == (
        "config",
        "/props",
    )
