"""What has no peer to race: python benchmarks/limits.py [name ...]

The share of the machine's arithmetic, threads, import time, contention, memory and interrupts.
"""

import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import threadpoolctl

import gramian as gm
from jobs.recipes import NOISE, points, scales


def seconds(call, repeats=3, pick=min):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return pick(times)


def dense_calls(n):
    """Each call, with the flops that its arithmetic cannot do without."""
    X, Q = points(n, 8), points(n, 8, seed=1)
    gp = gm.GP(1.0 * gm.RBF(scales(8)), NOISE, solver=gm.Dense())
    K, post = gm.gram(gp.kernel, X) + NOISE * np.eye(n), gp.condition(X, X[:, 0])
    return {
        "cholesky": (lambda: gm.cholesky(K), n**3 / 3),
        "predict": (lambda: post.predict(Q), n**3),
        "likelihood and gradient": (lambda: gp.log_likelihood_and_gradient(X, X[:, 0]), n**3),
    }


def arithmetic(n=4000):
    A = points(n, n)
    rate = 2 * n**3 / seconds(lambda: A @ A, 2)
    print(f"NumPy's matrix product at n = {n}: {rate / 1e9:.0f} GFLOP/s")
    time.sleep(0.2)
    for name, (call, flops) in dense_calls(n).items():
        both = seconds(call)
        with threadpoolctl.threadpool_limits(1, user_api="gramian"):
            one = seconds(call, 2)
        threads = gm.get_num_threads()
        print(
            f"{name}: {flops / both / rate:.0%} of it; {threads} threads give {one / both:.2f}x one"
        )


def in_new_process(code):
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return [float(word) for word in run.stdout.split()]


def importing():
    code = "import numpy, time; t = time.time(); import gramian; print(time.time() - t)"
    median = statistics.median(in_new_process(code)[0] for _ in range(9))
    print(f"import gramian, after NumPy: {median * 1e3:.0f} ms")


@contextmanager
def busy_processes(count):
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        time.sleep(0.2)
        yield
    finally:
        for process in busy:
            process.kill()
            process.wait()


def contention():
    threads, small = gm.get_num_threads(), points(300, 300)
    print(f"Slowdown under two busy processes (a fair share is {(threads + 2) / threads:.1f}x),")
    print("and when each call follows a NumPy product, whose threads then spin:")
    for n in 100, 500, 2000:
        for name, (call, _) in dense_calls(n).items():
            repeats = max(4, int(0.25 / seconds(call)))

            def mean(call=call, repeats=repeats):
                return seconds(call, repeats, statistics.mean)

            alone = mean()
            with busy_processes(2):
                shared = mean()
            beside = statistics.mean(
                (small @ small, seconds(call, 1))[1] for _ in range(min(repeats, 300))
            )
            time.sleep(0.15)
            print(f"{name}, n = {n}: {shared / alone:.2f}x; {beside / alone:.2f}x")


def cost(setup, call, repeats=3, clock="perf_counter"):
    """Seconds and added peak bytes, in a process that has done nothing else."""
    return in_new_process(f"""
import time, numpy as np, gramian as gm
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
rng = np.random.default_rng(0)
{setup}
before, times = peak(), []
for _ in range({repeats}):
    start = time.{clock}()
    {call}
    times.append(time.{clock}() - start)
print(min(times), peak() - before)
""")


def memory():
    model = "X = rng.random(({}, 3)); gp = gm.GP(gm.RBF(0.3), 0.1, solver=gm.Dense())"
    for call in "condition", "log_likelihood_and_gradient":
        added = cost(model.format(4000), f"gp.{call}(X, X[:, 0])")[1]
        print(f"{call}, n = 4000: {added / 8 / 4000**2:.2f} arrays of n × n")
    setup = model.format(300) + "; post = gp.condition(X, X[:, 0]); Q = rng.random((10**6, 3))"
    print(f"a million queries: {cost(setup, 'post.predict(Q)')[1] / 1e6:.0f} MB; results are 16")
    draws = "gm.GP(gm.RBF(0.1)).sample(x, 10, rng=0)"
    small, large = (np.array(cost(f"x = rng.random({n})", draws)) for n in (10**5, 10**6))
    print(
        "10 prior draws at 1e6 points against 1e5: time {:.1f}x, memory {:.1f}x".format(
            *large / small
        )
    )


def growth():
    """Ten times the points, up to a million, on each route that is linear in them."""
    line = "X = np.sort(rng.uniform(0, n / 20, n)); f = np.sin(X)"
    plane = "X = rng.random((n, 2)); f = np.sin(3 * X[:, 0]) + X[:, 1]"
    counts = "y = rng.poisson(np.exp(f))"
    values = "y = f + 0.3 * rng.standard_normal(n)"
    routes = {
        "low rank": (plane, values, "gm.RBF(0.5), 0.1"),
        "hierarchical": (line, values, "gm.RationalQuadratic(1), 0.1"),
        "replicates": ("X = rng.integers(20, size=(n, 2)); f = 0", values, "gm.Matern(3), 0.1"),
        "counts on a line": (line, counts, "gm.Matern(1, nu=1.5), likelihood=gm.Poisson()"),
        "counts on inducing points": (
            plane,
            counts,
            "gm.RBF(0.5), solver=gm.Inducing(50), likelihood=gm.Poisson()",
        ),
    }
    for name, (X, y, model) in routes.items():
        small, large = (
            np.array(
                cost(f"n = {n}; {X}; {y}", f"gm.GP({model}).condition(X, y).predict(X[::100])")
            )
            for n in (10**5, 10**6)
        )
        print("{}: {:.2f} s; time {:.1f}x, memory {:.1f}x".format(name, large[0], *large / small))


def million():
    """As `growth`, for maps, tables and groups. It takes minutes, so it runs only when named.

    The points keep their density as they grow in number. Times are the processor's.
    """
    plane = "X = n**0.5 * rng.random((n, 2)); f = np.abs(np.sin(X / 7)).sum(axis=1) - 1.3"
    table = "X = rng.random((n, 8)); f = np.sin(9 * X[:, :4] * X[:, 4:]).prod(axis=1)"
    groups = "X = rng.integers([n // 10, 300], size=(n, 2)); f = np.sin(X).sum(axis=1)"
    values, classes = "y = f + 0.1 * rng.standard_normal(n)", "y = f > rng.standard_normal(n)"
    vecchia = "gm.GP(gm.Matern(5, nu=0.5), {}, 0, gm.Vecchia(30, {}), {}).condition(X, y)"
    crossed = "gm.GP(gm.Categorical(0, 0) + gm.Categorical(1, 0)).fit(X, y)"
    routes = {
        "Vecchia": (plane, values, vecchia.format(0.01, 0, None)),
        "Vecchia with 256 inducing points": (plane, values, vecchia.format(0.01, 256, None)),
        "classes under Vecchia": (plane, classes, vecchia.format(0, None, "gm.Bernoulli()")),
        "a fit of crossed effects": (groups, values, crossed),
        "gm.fit of a map": (plane, values, "gm.fit(X, y)"),
        "gm.fit of eight columns": (table, values, "gm.fit(X, y)"),
    }
    for name, (X, y, posterior) in routes.items():
        call = f"{posterior}.predict(X[::100])"
        small, large = (
            np.array(cost(f"n = {n}; {X}; {y}", call, 1, "process_time")) for n in (10**5, 10**6)
        )
        seconds, added = large
        ratios = "time {:.1f}x, memory {:.1f}x".format(*large / small)
        print(f"{name}: {seconds:.1f} s, {added / 1e9:.2f} GB; {ratios}", flush=True)


def interrupts():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    X, line = points(1_000_000, 2), np.sort(points(10**7, 1)[:, 0])
    kernel = gm.Matern(0.01, nu=2.5)
    post, K = gm.GP(kernel, NOISE).condition(X[:9000], X[:9000, 0]), gm.gram(kernel, X[:9000])
    calls = {
        "cholesky": lambda: gm.cholesky(K),
        "condition": lambda: gm.GP(kernel, NOISE).condition(X[:20_000], X[:20_000, 0]),
        "predict": lambda: post.predict(X),
        "loo": post.loo,
        "select_points": lambda: gm.select_points(kernel, X, count=200),
        "fit": lambda: gm.fit(X[:9000], X[:9000, 0]),
        "state space": lambda: gm.GP(kernel * kernel, NOISE).log_likelihood_and_gradient(
            line, line
        ),
        "Vecchia": lambda: gm.GP(kernel, NOISE, solver=gm.Vecchia()).condition(X, X[:, 0]),
        "Inducing": lambda: gm.GP(kernel, NOISE, solver=gm.Inducing()).condition(X, X[:, 0]),
    }
    for name, call in calls.items():
        delays = []
        for after in 0.1, 0.9:
            signal.setitimer(signal.ITIMER_REAL, after)
            due = time.perf_counter() + after
            try:
                call()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - due)
        print(f"Ctrl-C stops {name} within {max(delays, default=np.nan) * 1e3:.0f} ms")


def indices():
    """Needs 18 GB, so it runs only when named."""
    x = np.linspace(0, 1, 46_400)
    K = gm.gram(gm.RBF(0.5), x)
    error = max(
        np.abs(K[i] - np.exp(-2 * (x - x[i]) ** 2)).max() for i in [*range(0, len(x), 97), -1]
    )
    print(f"a Gram matrix of {K.size / 2**31:.3f} × 2³¹ entries: largest error {error:.1e}")


if __name__ == "__main__":
    usual = [arithmetic, importing, contention, memory, growth, interrupts]
    named = {check.__name__: check for check in [*usual, million, indices]}
    for check in [named[name] for name in sys.argv[1:]] or usual:
        check()
