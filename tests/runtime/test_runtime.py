"""Threads, interrupts, forks and memory: the library inside a real process."""

import importlib.util
import os
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import gramian as gm
from gramian import _cgroups
from gramian._isa import core
from processes import python, script

pytestmark = pytest.mark.process
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
KERNEL = 2 * gm.RBF([0.3, 0.5]) + gm.Matern(0.01)


def everything(n=700):
    rng = np.random.default_rng(0)
    X, y, line = rng.random((n, 2)), rng.random(n), rng.random(20 * n)
    gp, smooth = gm.GP(KERNEL, 0.01, "linear"), gm.GP(gm.RBF(0.3), 0.01)
    post, K = gp.condition(X, y), gm.gram(KERNEL, X)
    results = [K, gm.cholesky(K).L, gm.sqrt_psd(gm.gram(gm.RBF(), X)), post.predict(X + 0.01).var]
    results += [gp.log_likelihood_and_gradient(X, y)[1], post.loo().var, post.sample(X, 2, 0)]
    results += [post.predict(X[:1]).var, smooth.sample(line, 2, 0), post.predict_gradient(X).d_var]
    return np.concatenate([np.ravel(result) for result in results])


def test_the_same_bits_for_any_number_of_threads():
    results = []
    for threads in 1, 2, 5:
        with threadpoolctl.threadpool_limits(threads, user_api="gramian"):
            assert gm.get_num_threads() == threads
            results.append(everything())
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])


def test_threadpoolctl_sees_the_pool():
    (ours,) = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "gramian"]
    assert ours["num_threads"] == gm.get_num_threads()


@linux
def test_the_default_follows_affinity_and_the_environment():
    ask = "print(gm.get_num_threads())"
    assert script(ask, OMP_NUM_THREADS="1") == "1"
    allowed = min(len(os.sched_getaffinity(0)), np.ceil(_cgroups.cpu_quota()))
    assert int(script(ask, OMP_NUM_THREADS="many")) == allowed
    pin = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import gramian as gm;"
    )
    assert python("-c", pin + ask, OMP_NUM_THREADS="8") == "1"


def test_overlapping_limits_leave_blas_as_they_found_it():
    printed = script(
        """
        import threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        from gramian._blas_threads import one_blas_thread

        def report():
            pools = threadpoolctl.threadpool_info()
            print({pool["num_threads"] for pool in pools if pool["user_api"] == "blas"})

        threads = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        report()
        for leaving in (0, 1), (1, 0):
            limits = one_blas_thread(), one_blas_thread()
            for i in 0, 1:
                threads[i].submit(limits[i].__enter__).result()
            threads[0].submit(report).result()
            for i in leaving:
                threads[i].submit(limits[i].__exit__, None, None, None).result()
            threads[0].submit(report).result()
        """,
        OPENBLAS_NUM_THREADS="2",
    )
    before, *later = printed.split()
    assert later == ["{1}" if before != "set()" else before, before] * 2


def test_a_view_of_a_factor_is_never_taken_of_a_temporary_copy():
    L = np.linalg.cholesky(np.eye(3) + 1)
    viewed = L.copy()
    factor, alive = core.Cholesky(viewed), weakref.ref(viewed)
    del viewed
    assert alive() is not None
    assert_array_equal(factor.lower(), L)
    for converted in np.asfortranarray(L), L.astype(np.float32), L.tolist():
        with pytest.raises(TypeError):
            core.Cholesky(converted)


def test_eight_python_threads_share_one_model(rng):
    X, y = rng.random((400, 2)), rng.random(400)

    def use(post, i):
        gm.set_num_threads(1 + i % 4)
        grown = post.condition(X[i : i + 1] + 0.1, [i])
        return np.r_[post.predict(X).var, post.sample(X[:50], rng=i), grown.predict_mean(X)]

    with threadpoolctl.threadpool_limits(2, user_api="gramian"), ThreadPoolExecutor(8) as pool:
        shared, private = (gm.GP(KERNEL, 0.01).condition(X, y) for _ in range(2))
        together = list(pool.map(use, [shared] * 32, range(32)))
        assert_array_equal(together, [use(private, i) for i in range(32)])


@posix
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_after_the_pool_has_run(method):
    assert (
        script(f"""
        import multiprocessing
        gm.set_num_threads(3)
        X = rng.random((500, 2))
        post = gm.GP(gm.RBF(), 0.1).condition(X, X[:, 0])
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            found = pool.map(post.predict, [X, X])
        print(all(np.array_equal(p.var, post.predict(X).var) for p in found))
    """)
        == "True"
    )


@posix
def test_ctrl_c_stops_long_calls_and_leaves_the_library_usable():
    # Each call would last minutes or hours: not being stopped shows as the process timing out.
    stopped = script("""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        X = rng.random((2500, 2))
        slow = sum(gm.RationalQuadratic(0.1 + i / 1000) for i in range(1000))
        post = gm.GP(gm.RBF(), 0.1).condition(X, X[:, 0])
        before = post.predict(X[:200]).var
        many = rng.random((5_000_000, 2))
        for threads in 1, 3:
            gm.set_num_threads(threads)
            for call in (
                lambda: gm.gram(slow, many[:6000]),
                lambda: gm.GP(slow, 0.1).log_likelihood_and_gradient(many[:6000], many[:6000, 0]),
                lambda: gm.select_points(slow, many[:200_000], count=300),
                lambda: post.predict(many),
            ):
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                try:
                    call()
                except KeyboardInterrupt:
                    print(np.array_equal(post.predict(X[:200]).var, before))
    """)
    assert stopped.split() == ["True"] * 8


def test_the_interpreter_exits_while_another_thread_computes():
    assert (
        script("""
        import threading, time
        X = rng.random((1500, 2))
        post = gm.GP(gm.RBF(), 0.1).condition(X, X[:, 0])
        def forever(Q):
            while True:
                post.predict(Q)
        for Q in X[:1], X[:100], rng.random((500_000, 2)):
            threading.Thread(target=forever, args=[Q], daemon=True).start()
        time.sleep(0.1)
        print("done")
    """)
        == "done"
    )


def test_an_error_in_a_worker_reaches_the_caller():
    K = np.tile(np.eye(30), (500, 1, 1))
    K[250:, 3, 4] = np.nan
    with pytest.raises(ValueError, match=r"matrix \[250\]"):
        gm.sqrt_psd(K)
    assert_array_equal(gm.sqrt_psd(K[:250]), K[:250])


def test_the_floating_point_mode_is_left_as_it_was(rng):
    X, tiny = rng.random((400, 2)), np.array([1e-308])
    gm.GP(gm.RBF(0.01), 0.1).log_likelihood_and_gradient(X, X[:, 0])
    with pytest.raises(gm.NotPositiveDefiniteError):
        gm.cholesky(np.ones((400, 400)) - 0.5 * np.eye(400))
    assert (tiny / 16 * 16)[0] > 0


@pytest.mark.parametrize("order", ["gramian, {}", "{}, gramian"])
@pytest.mark.parametrize("other", ["sklearn.gaussian_process", "torch"])
def test_the_order_of_imports_makes_no_difference(other, order):
    if not importlib.util.find_spec(other.partition(".")[0]):
        pytest.skip(f"{other} is not installed")
    call = "gramian.cholesky(gramian.gram(gramian.RBF(9), range(600))).logdet"
    assert float(python("-c", f"import {order.format(other)}; print({call})")) == eval(
        call, {"gramian": gm}
    )


def test_importing_brings_in_nothing_heavy():
    heavy = "{'scipy', 'matplotlib', 'sklearn', 'tqdm', 'distributed', 'pandas', 'psutil'}"
    assert script(f"import sys; print({heavy} & set(sys.modules))") == "set()"


def test_what_is_imported_on_use_is_found_by_every_name():
    """In a new process, since this one has imported everything."""
    code = """
        import importlib, pkgutil, sys
        from gramian._description import _CLASSES, IMPORTED_ON_USE, class_named
        gm.GP(gm.RBF(), 0.1).condition([0, 1], [0, 1]).predict([0.5])
        assert "gramian._fitting" not in sys.modules and set(gm.__all__) <= set(dir(gm))
        known = {*_CLASSES, *IMPORTED_ON_USE}
        assert class_named("Vecchia") is gm.Vecchia
        for name in gm.__all__:
            getattr(gm, name)
        for found in pkgutil.walk_packages(gm.__path__, "gramian."):
            if found.name.startswith("gramian._") and "._core_" not in found.name:
                importlib.import_module(found.name)
        print(set(_CLASSES) - known)
    """
    assert script(code) == "set()"


@linux
def test_ten_thousand_calls_leak_nothing():
    grown = script("""
        import gc, sys
        X = rng.random((30, 2))
        def work(calls):
            for i in range(calls // 10):
                gp = gm.GP(gm.RBF(1 + i) + gm.Custom(lambda A, B: A @ B.T), 0.1, "constant")
                post = gp.condition(X, X).condition(X[:1], X[:1])
                post.predict(X), post.sample(X), gp.log_likelihood_and_gradient(X, X)
                gm.sqrt_psd(gm.gram(gp.kernel, X)), gm.select_points(gp.kernel, X)
                try:
                    gm.cholesky(-np.eye(30))
                except gm.NotPositiveDefiniteError:
                    pass
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1]), sys.getallocatedblocks()
        print(*-np.subtract(work(2000), work(10_000)))
    """)
    pages, objects = map(int, grown.split())
    assert pages < 50
    assert objects < 500


def test_a_million_queries_add_only_their_results(rng):
    post = gm.GP(gm.RBF(), 0.1).condition(rng.random((20, 2)), rng.random(20))
    Q = rng.random((1_000_000, 2))
    tracemalloc.start()
    post.predict(Q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16.1e6
