"""Limits that the system sets on memory, threads and CPU time."""

import math
import os
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import gramian as gm
from gramian import _cgroups, _memory, _runtime
from processes import script

pytestmark = pytest.mark.process
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

CAP = """
        import psutil, resource
        def cap(megabytes):
            limit = psutil.Process().memory_info().vms + megabytes * 2**20
            hard = resource.getrlimit(resource.RLIMIT_AS)[1]
            resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
"""


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Puts the process in control groups with the given files, and no others."""
    monkeypatch.setattr(_cgroups, "MEMBERSHIP", str(tmp_path / "membership"))
    monkeypatch.setattr(_cgroups, "MOUNT", str(tmp_path))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(os.fsencode(text))

    return write


def test_a_problem_too_large_is_refused_with_its_size():
    X = np.random.default_rng(0).random((3_000_000, 2))
    with pytest.raises(MemoryError, match=r"needs 7\.2e\+04 GB.*Vecchia.*gm\.fit"):
        gm.GP(gm.RBF(), 0.1, solver=gm.Dense()).condition(X, X[:, 0])
    for call in gm.GP(gm.Spherical()).sample, gm.GP(gm.RBF()).covariance, lambda X: gm.gram(1, X):
        with pytest.raises(MemoryError, match="needs"):
            call(X)


@linux
def test_under_a_memory_cap():
    printed = script(f"""{CAP}
        cap(1024)
        gm.set_num_threads(2)
        X = rng.random((15_000, 2))
        try:
            gm.GP(gm.RBF(0.01), 0.1).condition(X, X[:, 0])
        except MemoryError as error:
            print(error)
        print(gm.GP(gm.RBF(), 0.1).condition(X[:900], X[:900, 0]).jitter)
    """)
    assert "15000 points needs 1.86 GB" in printed
    assert printed.endswith("0.0")


@linux
def test_a_failed_allocation_is_explained():
    printed = script(f"""{CAP}
        X, gp = rng.random((4000, 2)), gm.GP(gm.Matern(), 0.1, solver=gm.Dense())
        gp.log_likelihood(X[:9], X[:9, 0])
        cap(50)
        try:
            gp.log_likelihood(X, X[:, 0])  # too small for the guard to be asked
        except MemoryError as error:
            print(error)
    """)
    assert "fewer points" in printed


@linux
@pytest.mark.parametrize(("megabytes", "most"), [(40, 0), (300, 3)])
def test_workers_leave_address_space_for_the_data(megabytes, most):
    started = script(f"""{CAP}
        gm.set_num_threads(1)
        K = gm.gram(gm.Matern(), rng.random((900, 3)))
        expected, before = gm.cholesky(K).L, psutil.Process().num_threads()
        gm.set_num_threads(64)
        cap({megabytes})
        assert np.array_equal(gm.cholesky(K).L, expected)
        print(psutil.Process().num_threads() - before)
    """)
    assert min(most, 1) <= int(started) <= most


@linux
def test_the_pool_goes_on_with_the_threads_that_it_obtained():
    started = script("""
        import ctypes, psutil
        K, before = gm.gram(gm.Matern(), rng.random((100, 3))), psutil.Process().num_threads()
        stack = np.tile(K, (50, 1, 1))
        gm.set_num_threads(2)
        expected = gm.cholesky(stack).L
        # No further thread can have a stack of this size.
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**60))
        assert libc.pthread_setattr_default_np(attributes) == 0
        gm.set_num_threads(8)
        assert np.array_equal(gm.cholesky(stack).L, expected)
        print(psutil.Process().num_threads() - before)
    """)
    assert started == "1"


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"membership": "0::/a/b", "a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 2.5),
        ({"membership": "0::/", "cpu.max": "5000 100000"}, 0.05),
        ({"membership": "0::/", "cpu.max": ""}, math.inf),
        ({"membership": "nonsense"}, math.inf),
        ({}, math.inf),
        *(
            (
                {
                    "membership": "3:cpuset:/\n2:cpu,cpuacct:/not/mounted",
                    "cpu/cpu.cfs_quota_us": text,
                    "cpu/cpu.cfs_period_us": "100000\n",
                },
                quota,
            )
            for text, quota in [("400000\n", 4), ("-1\n", math.inf)]
        ),
    ],
)
def test_the_default_count_respects_a_cpu_quota(groups, monkeypatch, files, quota):
    groups(files)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert _cgroups.cpu_quota() == quota
    assert _runtime._default_threads() == math.ceil(min(quota, 64))


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage", "cache"),
    [
        ("0::/задача/task", "задача", "max", "current", "inactive_file"),
        ("0::/a", "a", "max", "current", "slab_reclaimable"),
        ("4:cpu:/\n3:memory:/a", "memory", "limit_in_bytes", "usage_in_bytes", "total_active_file"),
    ],
)
def test_a_containers_memory_limit_is_read(groups, membership, folder, limit, usage, cache):
    files = {limit: "1000\n", usage: "700\n", "stat": f"anon 9\n{cache} 50\n"}
    groups({"membership": membership} | {f"{folder}/memory.{k}": v for k, v in files.items()})
    assert _memory.available() == 350
    groups({f"{folder}/memory.{usage}": ""})
    assert _cgroups.memory_headroom() == math.inf


@linux
@pytest.mark.parametrize(
    ("meminfo", "expected"),
    [
        ("MemTotal: 9 kB\nMemFree: 3 kB\nSwapTotal: 2 kB\nSwapFree: 1 kB\n", 4096),
        ("MemTotal: 9 kB\n", math.inf),
        ("nonsense\n", math.inf),
        (None, math.inf),
    ],
)
def test_an_unreadable_limit_is_unknown(groups, tmp_path, monkeypatch, meminfo, expected):
    groups({"meminfo": meminfo} if meminfo else {})
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert _memory.available() == expected


@linux
def test_a_process_name_that_is_not_text():
    printed = script(f"""{CAP}
        open("/proc/self/comm", "wb").write("регрессия".encode()[:15])
        cap(100)
        print(gm._memory.available() / 2**20)
    """)
    assert 90 < float(printed) <= 100


def test_the_guard_holds_where_swap_cannot_be_read(groups, monkeypatch):
    def unreadable():
        raise RuntimeError("performance counters are disabled")

    monkeypatch.setattr(psutil, "swap_memory", unreadable)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=3e9))
    monkeypatch.setattr(sys, "platform", "win32")
    assert _memory.available() == 3e9


@linux
def test_many_mid_sized_models_are_refused_before_they_fill_the_memory():
    printed = script(f"""{CAP}
        X, gp = rng.random((1500, 2)), gm.GP(gm.Matern(), 0.1, solver=gm.Dense())
        gm.set_num_threads(1)
        gp.log_likelihood(X[:9], X[:9, 0])
        cap(350)
        try:
            models = [gp.condition(X, X[:, 0]) for _ in range(100)]
        except MemoryError as error:
            print(error)
    """)
    assert "1500 points needs 0.024 GB" in printed


def test_macos_may_use_all_memory_that_is_not_wired(groups, monkeypatch):
    ram = SimpleNamespace(total=16e9, wired=2e9, available=3e9)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: ram)
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=1e9))
    _memory.require(10e9 / 8, "this")
    with pytest.raises(MemoryError, match="needs 20 GB, and 15 GB is available"):
        _memory.require(20e9 / 8, "this")
