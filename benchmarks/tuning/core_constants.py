"""Times the compiled core with other values of the constants that were found by experiment.

    python benchmarks/tuning/core_constants.py kLargestSerial kFewQueries=2,3,4

Each value is compiled in a copy of the sources, under build/tuning, and timed on calls on either
side of it. Without names, all constants are tried.
"""

import re
import shutil
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build" / "tuning"


def points(n, d=2):
    return np.random.default_rng(0).random((n, d))


def cholesky(gm, n):
    return partial(gm.cholesky, gm.gram(gm.RBF(0.3), points(n)) + 0.1 * np.eye(n))


def stack(gm, n):
    return partial(gm.cholesky, np.tile(np.eye(n) + 1, (10**6 // n**2, 1, 1)))


def solve(gm, columns):
    return partial(cholesky(gm, 1000)().solve, points(1000, columns))


def root(gm, n):
    return partial(gm.sqrt_psd, gm.gram(gm.RBF(0.5), points(n, 1)))


def full_root(gm, n):
    return partial(gm.sqrt_psd, *cholesky(gm, n).args)


def gram(gm, n, d=2):
    return partial(gm.gram, gm.RBF(d**0.5), points(n, d))


def wide_gram(gm, d):
    return gram(gm, 1000, d)


def select(gm, n):
    return partial(gm.select_points, gm.Matern(0.3), points(n), 400)


def gradient(gm, n):
    X = points(n)
    return partial(gm.GP(gm.Matern(0.3), 0.1, solver=gm.Dense()).log_likelihood_and_gradient, X, X)


def predict(gm, m):
    X = points(1000)
    post = gm.GP(gm.Matern(0.3), 0.1, solver=gm.Dense()).condition(X, X[:, 0])
    return partial(post.predict, points(m))


def predict_gradient(gm, targets):
    post = gm.GP(gm.RBF(0.3), 0.1, solver=gm.Dense()).condition(points(300), points(300, targets))
    return partial(post.predict_gradient, points(500))


def sampled_functions(gm, m):
    return partial(gm.GP(gm.Matern(0.3)).sample_functions(8, rng=0), points(m))


def inducing(gm, m):
    X = points(50_000)
    return partial(gm.GP(gm.Matern(0.3), 0.1, solver=gm.Inducing(X[:m])).log_likelihood, X, X[:, 0])


# A constant's folder under cpp/gramian, the values to try, the call to time, and its sizes.
CONSTANTS = {
    "kFlopsPerThread": ("runtime", "1.5e5,6e5,2.4e6", gram, [100, 200, 400, 800]),
    "kSpinFor": ("runtime", "0,70,300", cholesky, [200, 500, 1000]),
    "kIdleSpin": ("runtime", "0,50,200,800", gradient, [150, 300, 600]),
    "kLargestCached": ("runtime", "0,1 << 18,1 << 21", gradient, [300, 600, 1200]),
    "kDepth": ("linalg", "144,240,384", cholesky, [1000, 3000]),
    "kBreadth": ("linalg", "48,96,192", predict, [200, 5000]),
    "kLargestSerial": ("linalg", "96,160,256", cholesky, [100, 150, 200, 250]),
    "kMediumFrom": ("linalg", "600,1200,2400", cholesky, [700, 1100, 1300, 2000]),
    "kLargeFrom": ("linalg", "1200,2400,4800", cholesky, [1500, 2300, 2500, 4000]),
    "kFewestBlocks": ("linalg", "6,24,96", gradient, [200, 600, 2000]),
    "kMostSolvedAsVectors": ("linalg", "1,2,4", solve, [2, 3, 4]),
    "kFlopsPerTask": ("linalg", "5e4,5e5,5e6", stack, [4, 12, 32]),
    "kSeekLowRankFrom": ("linalg", "12,24,48", root, [16, 24, 32, 40]),
    "kLargestSmallEigenproblem": ("linalg", "64,128,256", full_root, [80, 120, 160, 240]),
    "kBlocksFromRank": ("linalg", "16,64,256", select, [5000, 50_000]),
    "kRowsPerCandidate": ("linalg", "4,12,36", select, [5000, 50_000]),
    "kLargestBlock": ("linalg", "16,48,144", select, [5000, 50_000]),
    "kExpandSquareFrom": ("kernels", "16,48,144", wide_gram, [20, 40, 60, 120]),
    "kTaskEdge": ("kernels", "128,256,512", gram, [600, 3000]),
    "kFewQueries": ("kernels", "1,3,6", predict, [2, 3, 4, 6]),
    "kFewColumns": ("kernels", "8,24,72", predict_gradient, [10, 20, 30, 60]),
    "kFrequencies": ("kernels", "16,64,256", sampled_functions, [100, 5000]),
    "kChunkRows": ("solvers", "2 * kDepth,8 * kDepth,32 * kDepth", inducing, [300, 800]),
}


def build():
    import pybind11

    options = "-DCMAKE_BUILD_TYPE=Release", "-DGRAMIAN_ISAS=host"
    python = f"-DPython_EXECUTABLE={sys.executable}", f"-Dpybind11_DIR={pybind11.get_cmake_dir()}"
    for step in (
        ("-S.", "-Bbuild", "-GNinja", *options, *python),
        ("--build", "build"),
        ("--install", "build", "--prefix", "python"),
    ):
        subprocess.run(["cmake", *step], cwd=COPY, check=True, stdout=subprocess.DEVNULL)


def sweep(name, values):
    folder, defaults, call, sizes = CONSTANTS[name]
    definition = re.compile(rf"(\b{name} = (?:std::chrono::\w+\()?)[^,;)]+")
    sources = (COPY / "cpp" / "gramian" / folder).rglob("*pp")
    (path,) = [path for path in sources if definition.search(path.read_text())]
    original = path.read_text()
    print(f"\n{name}: microseconds for {call.__name__}, at the sizes {sizes}", flush=True)
    for value in (values or defaults).split(","):
        path.write_text(definition.sub(rf"\g<1>{value}", original))
        build()
        print(f"{value:>12}", end="", flush=True)
        subprocess.run([sys.executable, __file__, "--time", name], check=True)
    path.write_text(original)


def time_copy(name):
    sys.path.insert(0, str(COPY / "python"))
    import gramian as gm

    if not Path(gm.__file__).is_relative_to(COPY):
        sys.exit("An editable install of gramian hides the copy: use an environment without one.")
    *_, call, sizes = CONSTANTS[name]
    for size in sizes:
        timer = timeit.Timer(call(gm, size))
        number = timer.autorange()[0] // 4 + 1
        print(f"{1e6 * min(timer.repeat(5, number)) / number:12.1f}", end="")
    print()


def main(arguments):
    if arguments[:1] == ["--time"]:
        return time_copy(arguments[1])
    for folder in "cpp", "python":
        shutil.rmtree(COPY / folder, ignore_errors=True)
        compiled = shutil.ignore_patterns("*.so", "*.pyd")
        shutil.copytree(ROOT / folder, COPY / folder, ignore=compiled, copy_function=shutil.copy)
    shutil.copy(ROOT / "CMakeLists.txt", COPY)
    for argument in arguments or CONSTANTS:
        name, _, values = argument.partition("=")
        sweep(name, values)


if __name__ == "__main__":
    main(sys.argv[1:])
