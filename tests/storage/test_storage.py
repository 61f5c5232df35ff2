"""Saving, loading and pickling give back the model, and a failed save harms nothing."""

import json
import os
import pickle
import pickletools
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import gramian as gm
from catalogue import each_kernel, has_custom, squared_exponential

RNG = np.random.default_rng(3)
X, Q = RNG.uniform(size=(30, 3)), RNG.uniform(size=(7, 3))
Y = np.sin(3 * X) + 0.1 * RNG.standard_normal((30, 3))
y = Y[:, 0]
LINE = np.linspace(-2, 2, 201)[:, None] * np.ones(3)
NAMES = ['a "quoted" name', "温度\n", "\ud800 __import__('os')"]


def frame(points):
    return pd.DataFrame(points, columns=pd.Index(NAMES, dtype=object))


POSTERIORS = {
    "plain": lambda: gm.GP(gm.RBF(), 0.1).condition(X, y),
    "jitter": lambda: gm.GP(gm.RBF()).condition(LINE, np.sin(LINE[:, 0])),
    "trend": lambda: gm.GP(gm.Matern(), 0.1, "linear").condition(frame(X), y, y_var=y**2),
    "targets": lambda: gm.GP(gm.RBF(), 0.1, [1, 2, 3], scales=[1, 4, 9]).condition(X, Y),
    "one column of y": lambda: gm.GP(gm.RBF(), 0.1).condition(X, Y[:, :1]),
    "extended": lambda: gm.GP(gm.RBF(), 0.1).condition(X[:25], y[:25]).condition(X[25:], y[25:]),
    "pending": lambda: gm.GP(gm.RBF(), 0.1, "constant").condition(X[:25], y[:25]).condition(X[25:]),
    "only pending": lambda: gm.GP(gm.RBF(), 0.1, 2.0).condition(frame(X)),
    "none pending": lambda: gm.GP(gm.RBF(), 0.1).condition(X, y).condition(X[:0]),
    "no data": lambda: gm.GP(gm.RBF()).condition(X[:0], y[:0]),
    "fitted": lambda: gm.fit(X, Y),
    "vecchia": lambda: (
        gm.GP(gm.Matern(), 0.1, solver=gm.Vecchia(4)).condition(X[:25], y[:25]).condition(X[25:])
    ),
    "inducing": lambda: gm.GP(gm.RBF(), 0.1, solver=gm.Inducing(6)).condition(X, y),
    "chosen state space": lambda: gm.GP(gm.Matern(dims=0), 0.1).condition(LINE, LINE[:, 0]),
    "mirror": lambda: gm.reference.GP(gm.RBF(), 0.1).condition(X, y),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture(params=["save", "pickle"])
def round_trip(request, path):
    def through_a_file(model):
        gm.save(model, path)
        return gm.load(path)

    return through_a_file if request.param == "save" else lambda m: pickle.loads(pickle.dumps(m))


@each_kernel
def test_every_kernel_comes_back(kernel, path):
    if has_custom(kernel):
        with pytest.raises(TypeError, match="pickle"):
            gm.save(kernel, path)
    else:
        gm.save(kernel, path)
        assert gm.load(path) == kernel
    assert pickle.loads(pickle.dumps(kernel)) == kernel


def test_a_prior_keeps_its_bounds_priors_and_last_digits(round_trip):
    length = gm.Param([1 / 3, 2e-150], (0, 3), scipy.stats.lognorm(1, scale=np.float64(0.5)))
    kernel = gm.Fixed(np.pi) * gm.Matern(length, np.inf, dims=np.array([2, 0])) ** np.int64(2)
    gp = gm.GP(kernel, gm.Param(0.1, (1e-3, None), scipy.stats.gamma(a=2)), "constant", gm.Dense())
    again = round_trip(gp)
    assert (again, repr(again), again.log_prior()) == (gp, repr(gp), gp.log_prior())
    outside = gp.with_theta([5, 5, -20])
    assert round_trip(outside) == outside


def test_the_deepest_kernel_comes_back(round_trip):
    kernel = gm.RBF([gm.Param(1, (0.5, 2), scipy.stats.gamma(a=2))] * 3)
    for level in range(31):
        kernel = kernel + 0.1 if level % 2 else kernel * 0.9
    assert round_trip(gm.GP(kernel, 0.1).condition(X, y)).prior.kernel == kernel


@pytest.mark.parametrize("build", POSTERIORS.values(), ids=POSTERIORS)
def test_a_posterior_predicts_as_before(build, round_trip):
    post = build()
    again = round_trip(post)
    assert (again.prior, again.jitter) == (post.prior, post.jitter)
    assert again.fit_report == post.fit_report
    np.testing.assert_array_equal(again.X, post.X, strict=True)
    np.testing.assert_array_equal(again.y, post.y, strict=True)
    assert again.log_evidence == pytest.approx(post.log_evidence, rel=1e-12)
    ours, theirs = again.predict(Q), post.predict(Q)
    assert ours.mean.shape == theirs.mean.shape
    np.testing.assert_allclose([ours.mean, ours.var], [theirs.mean, theirs.var], atol=1e-12)


@pytest.mark.parametrize("name", ["trend", "only pending"])
def test_column_names_stay_text_and_are_still_checked(name, round_trip):
    again = round_trip(POSTERIORS[name]())
    assert again.predict(frame(Q)).mean.shape == (7,)
    with pytest.raises(ValueError, match="columns"):
        again.predict(frame(Q).iloc[:, ::-1])


def test_the_file_is_what_the_format_says(path):
    gm.save(gm.GP(gm.Matern(2.0, np.inf), 0.1).condition(X, y), path)
    with np.load(path, allow_pickle=False) as file:
        assert file.files == ["description", "X", "y", "y_var"]
        np.testing.assert_array_equal(file["X"], X)
        document = json.loads(file["description"].item(), parse_constant=pytest.fail)
    assert (document["format"], document["version"]) == ("gramian", 3)
    assert document["model"]["X"] == {"type": "array", "name": "X"}
    assert document["model"]["prior"]["kernel"]["nu"] == {"type": "float", "value": "inf"}


def test_a_pickle_names_only_restore_and_numpy():
    post = POSTERIORS["trend"]()
    post.predict(Q)  # fills the caches of compiled objects
    operations = pickletools.genops(pickle.dumps(post, protocol=3))
    named = {argument for code, argument, _ in operations if code.name == "GLOBAL"}
    assert {n for n in named if not n.startswith("numpy")} == {"gramian._description restore"}


@pytest.mark.process
def test_loading_imports_no_scipy(path):
    gm.save(POSTERIORS["plain"](), path)
    code = "import sys, gramian; gramian.load(sys.argv[1]); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 0


@pytest.mark.parametrize(
    ("model", "place"),
    [
        (gm.GP(gm.RBF(), mean=np.sin), "model.mean"),
        (gm.GP(gm.RBF(), 0.1, gm.Trend(np.cos)).condition(X, y), "model.prior.mean.basis"),
        (2 * gm.Custom(squared_exponential), "model.parts.1.function"),
    ],
)
def test_functions_are_refused_but_can_be_pickled(model, place, path):
    with pytest.raises(TypeError, match=f"{place} is a Python function.*pickle"):
        gm.save(model, path)
    assert not os.listdir(path.parent)
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)


def test_other_objects_are_refused(path):
    class Mine(gm.RBF):
        pass

    class Flat(scipy.stats.rv_continuous):
        pass

    with pytest.raises(TypeError, match="Mine is not one of gramian's own"):
        gm.save(Mine(), path)
    with pytest.raises(TypeError, match="prior is a Python object"):
        gm.save(gm.RBF(gm.Param(1, prior=Flat(name="norm")())), path)
    with pytest.raises(TypeError, match=r"save\(model, path\)"):
        gm.save(path, gm.RBF())


@pytest.mark.parametrize("step", ["numpy.savez", "os.fsync", "os.replace"])
@pytest.mark.parametrize("error", [OSError("the disk is full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(step, error, path, monkeypatch):
    def fail(*arguments, **keywords):
        raise error

    gm.save(gm.RBF(2.0), path)
    with monkeypatch.context() as patch:
        patch.setattr(step, fail)
        with pytest.raises(type(error)):
            gm.save(gm.RBF(3.0), path)
    assert gm.load(path) == gm.RBF(2.0)
    assert os.listdir(path.parent) == [path.name]


def test_paths_are_used_as_given(tmp_path):
    gm.save(gm.RBF(), str(tmp_path / "no suffix"))
    assert os.listdir(tmp_path) == ["no suffix"]
    with pytest.raises(FileNotFoundError, match=r"absent.+model"):
        gm.save(gm.RBF(), tmp_path / "absent" / "model")
    with pytest.raises(IsADirectoryError):
        gm.save(gm.RBF(), tmp_path)
    with pytest.raises(FileNotFoundError):
        gm.load(tmp_path / "absent")


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_links_modes_and_special_files_survive(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    gm.save(gm.RBF(2.0), path)
    path.chmod(0o600)
    link.symlink_to(path)
    gm.save(gm.RBF(3.0), link)
    assert link.is_symlink()
    assert (gm.load(path), stat.S_IMODE(path.stat().st_mode)) == (gm.RBF(3.0), 0o600)
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="Not a file"):
        gm.save(gm.RBF(), pipe)
