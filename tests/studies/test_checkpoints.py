"""Resuming, after a kill and from an old file, and several processes against one."""

import shutil
import signal
import socket
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

from jaxjcp import JCP, families
from tests.studies.program import grid, small_study, study

FORMAT_1 = Path(__file__).with_name("format_1.npz")
"""From `python -m tests.studies.program fixture PATH` on two cores. It must always open."""


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(FORMAT_1, tmp_path))


def assert_same(first, second):
    xr.testing.assert_allclose(first, second, rtol=1e-10, atol=0)


@pytest.mark.slow
def test_a_killed_study_goes_on_where_it_stopped(tmp_path, launch, drawn):
    path = tmp_path / "study.npz"
    assert launch("die", path).wait(300) == -signal.SIGKILL
    with np.load(path, allow_pickle=False) as file:
        done = dict(file)["state/done"]
    resumed = study(checkpoint=path)
    assert done > 0
    assert sorted(drawn) == list(range(done, 3 * resumed.replicates))
    assert_same(resumed, study())

    drawn.clear()
    xr.testing.assert_identical(study(checkpoint=path), resumed)
    assert not drawn
    changed = {"total": lambda posterior, truth: posterior.beta}
    with pytest.raises(ValueError, match="your own functions"):
        study(checkpoint=path, metrics=["bias", "rmse", "median_bias", "coverage", changed])


@pytest.mark.slow
def test_two_processes_with_two_devices_each_agree_with_one(tmp_path, launch, drawn):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    processes = [launch("join", port, rank, tmp_path) for rank in (0, 1)]
    assert [process.wait(300) for process in processes] == [0, 0]
    from_file = study(checkpoint=tmp_path / "shared.npz")
    assert not drawn
    assert_same(from_file, study())
    for rank in (0, 1):
        assert_same(xr.load_dataset(tmp_path / f"study{rank}.nc"), from_file)
        assert_same(xr.load_dataset(tmp_path / f"grid{rank}.nc"), grid())


def test_format_1_resumes_within_its_last_cell(path, drawn):
    resumed = small_study(checkpoint=path)
    assert 400 < min(drawn) < 600
    assert_same(resumed, small_study())


def assert_refused(path, reason, **changes):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{reason}.*left untouched"):
        small_study(checkpoint=path, **changes)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("key", {"key": jax.random.key(4)}),
        ("replicates", {"replicates": 201}),
        ("n", {"n": [1, 6, 11]}),
        ("truth", {"truth": {"rate": 2.5}}),
        ("prob", {"prob": 0.9}),
        ("rtol", {"rtol": 1e-4}),
        ("metrics", {"metrics": "coverage"}),
        ("the prior", {"prior": JCP(families.Exponential(), 0.001, -1.0)}),
        ("the family", {"prior": JCP(families.Poisson(), 0.0, -1.0)}),
    ],
)
def test_another_studys_checkpoint_is_refused(path, name, change):
    assert_refused(path, f"different study: they differ in {name}", **change)


def _flipped(content):
    """With a bit changed in the middle of the longest array."""
    with np.load(FORMAT_1) as file:
        longest = max(file.values(), key=lambda x: x.nbytes).tobytes()
    at = content.index(longest) + len(longest) // 2
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-50], lambda b: b"text", _flipped])
def test_a_damaged_checkpoint_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(path, "is damaged")


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("version", 2, "format version 2"),
        ("version", None, "no format version"),
        ("state/done", None, "lacks"),
        ("state/done", np.array({}), "allow_pickle"),
    ],
)
def test_an_archive_of_another_kind_is_refused(path, name, value, reason):
    with np.load(FORMAT_1) as file:
        arrays = {key: x for key, x in (dict(file) | {name: value}).items() if x is not None}
    np.savez(path, **arrays)
    assert_refused(path, reason)


def test_a_path_that_cannot_be_written_is_refused_before_any_work(tmp_path, drawn):
    for path in (tmp_path, tmp_path / "missing" / "study.npz"):
        with pytest.raises(ValueError, match="existing directory"):
            small_study(checkpoint=path)
    assert not drawn
