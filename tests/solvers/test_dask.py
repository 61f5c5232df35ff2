"""Both approximate solvers on a real cluster of processes, which must give the local answer."""

import logging
import os
import pickle
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gramian as gm
from gramian._solvers import distributed as blocks
from gramian._solvers.distributed import Blocks, Connection, spans
from gramian._solvers.inducing import passes
from gramian._solvers.inducing import solver as inducing
from gramian._solvers.vecchia import blocks as vecchia
from internals import regression_of

distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.process

KERNEL = gm.RBF([0.3, 0.4]) + 0.1 * gm.Matern(0.2)
each_solver = pytest.mark.parametrize(
    "solver", [gm.Inducing(20), gm.Vecchia(5, 0), gm.Vecchia(5, 16)], ids=repr
)


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Four blocks for each solver, and a sum of two levels."""
    for module in inducing, passes:
        monkeypatch.setattr(module, "BLOCK_ROWS", 150)
    monkeypatch.setattr(vecchia, "_ENTRIES_PER_BLOCK", 900)
    monkeypatch.setattr(blocks, "_FAN_IN", 3)


@pytest.fixture
def data(rng):
    X = rng.random((600, 2))
    return X, np.sin(6 * X[:, 0]) * X[:, 1] + 0.1 * rng.standard_normal(len(X))


def numbers(*results):
    return np.hstack([np.ravel(result) for result in results])


def task_names(dask_scheduler):
    return [state.prefix.name for state in dask_scheduler.tasks.values()]


@each_solver
def test_merged_replicates_equal_the_local_ones(client, data, solver):
    X, y = np.tile(data[0][:200], (3, 1)), data[1]
    gp, y_var = gm.GP(KERNEL, 0.02, "linear", solver), np.linspace(0, 0.1, 600)

    def answers(**where):
        post = gp.condition(X, y, y_var=y_var, **where)
        gradient = gp.log_likelihood_and_gradient(X, y, y_var=y_var, **where)[1]
        return numbers(gradient, post.predict_mean(X + 0.01, **where))

    np.testing.assert_array_equal(answers(client=client), answers())


@each_solver
def test_every_call_equals_the_local_one(client, data, solver):
    X, y = data
    Y, y_var, Q = np.c_[y, y**2], 0.01 * X[:, 0], np.tile(X, (60, 1)) + 0.01
    gp = gm.GP(KERNEL, 0.02, "linear", solver)

    def answers(**where):
        post = gp.condition(X[:500], Y[:500], y_var=y_var[:500], **where)
        grown = post.condition(X[500:], Y[500:], **where).condition(X[:9] + 0.5, **where)
        p = grown.predict(Q[:300], component=0, **where)
        return numbers(
            gp.log_likelihood(X, Y, **where),
            *gp.log_likelihood_and_gradient(X, Y, y_var=y_var, **where),
            post.log_likelihood(X[500:], Y[500:], **where),
            post.predict_mean(Q if isinstance(solver, gm.Inducing) else Q[:300], **where),
            post.predict(Q[:0], **where).var,
            p.mean,
            p.var,
        )

    with distributed.get_task_stream(client) as stream:
        found = answers(client=client)
    assert_array_equal(found, answers())
    assert len({task["worker"] for task in stream.data if "gramian_map" in str(task["key"])}) == 2


@each_solver
def test_a_likelihood_equals_the_local_one(client, data, solver):
    X, y = data[0][:300], data[1][:300] > 0
    gp = gm.GP(KERNEL, solver=solver, likelihood=gm.Bernoulli())
    assert_array_equal(
        numbers(*gp.log_likelihood_and_gradient(X, y, client=client)),
        numbers(*gp.log_likelihood_and_gradient(X, y)),
    )


def test_a_choice_among_many_rows_and_a_custom_kernel_equal_the_local_ones(
    client, data, monkeypatch
):
    for name, value in ("_EXACT_ENTRIES", 0), ("SAMPLE_ROWS", 100):
        monkeypatch.setattr(inducing, name, value)
    kernel = 2 * gm.Custom(lambda A, B: np.exp(-9 * ((A[:, None] - B) ** 2).sum(axis=-1)))
    gp = gm.GP(kernel, 0.02, solver=gm.Inducing(20))
    assert_array_equal(
        numbers(*gp.log_likelihood_and_gradient(*data, client=client)),
        numbers(*gp.log_likelihood_and_gradient(*data)),
    )


@each_solver
def test_a_fit_survives_a_worker_dying(client, data, solver, monkeypatch):
    """The worker that holds the first block exits when the third pass reaches it."""
    gp = gm.GP(gm.RBF(), solver=solver)
    wanted = gp.fit(*data)
    client.wait_for_workers(2)
    run, passes, victims = blocks._Step.run, [], []

    def exit_at_next_block():
        blocks._call = lambda *arguments: os._exit(1)

    def sabotaged(step, keys):
        passes.append(step._futures[0].key)
        if len(passes) == 3:
            victims.append(client.who_has(step._futures[:1])[passes[-1]][0])
            client.run(exit_at_next_block, workers=victims)
        return run(step, keys)

    monkeypatch.setattr(blocks._Step, "run", sabotaged)
    found = gp.fit(*data, client=client)
    assert victims[0] not in client.nthreads()
    assert len(passes) > 3 * len(set(passes))  # blocks are sent once for many passes
    assert found.prior == wanted.prior
    assert found.log_evidence == wanted.log_evidence


@each_solver
def test_a_model_keeps_nothing_of_the_client(cluster, client, data, solver):
    lent = distributed.Client(cluster, set_as_default=False)
    post = gm.GP(KERNEL, 0.02, solver=solver).condition(*data, client=lent)
    deadline = time.monotonic() + 20
    while any("gramian" in name for name in client.run_on_scheduler(task_names)):
        assert time.monotonic() < deadline, "the blocks were not released"
        time.sleep(0.02)
    lent.close()
    with pytest.raises(ValueError, match="closed"):
        post.predict(data[0], client=lent)
    assert regression_of(post).factor.plan._client.client is None
    local = post.prior.condition(*data)
    assert pickle.dumps(post) == pickle.dumps(local)
    assert_array_equal(regression_of(post).gradient(), regression_of(local).gradient())


def test_an_error_in_a_block_reaches_the_caller(client, data):
    kernel = gm.Custom(lambda A, B: A @ B.T if len(B) < 30 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gm.GP(kernel, 0.1, solver=gm.Inducing(data[0][:2])).condition(*data, client=client)


def test_other_solvers_and_other_clients_are_refused(client, data):
    for solver in None, gm.Dense():
        gp = gm.GP(KERNEL, 0.1, solver=solver)
        for call in gp.condition, gp.log_likelihood, gp.log_likelihood_and_gradient, gp.fit:
            with pytest.raises(NotImplementedError, match=r"gm\.Vecchia\(\)"):
                call(*data, client=client)
        with pytest.raises(NotImplementedError, match="client"):
            gp.predict(data[0], client=client)
    with pytest.raises(TypeError, match=r"dask\.distributed\.Client"):
        gm.GP(KERNEL, 0.1, solver=gm.Inducing()).condition(*data, client="a cluster")


def test_blocks_are_combined_in_the_same_tree_on_other_processes(client):
    items = [("key", i) for i in range(11)]
    with Connection(client) as lent:
        trees = [Blocks(items, at).sum(str, combine=lambda a, b: (a, b)) for at in (None, lent)]
        assert os.getpid() not in Blocks(items, lent).map(lambda block: os.getpid())
    assert trees[0] == trees[1]


def test_few_partial_sums_are_held_at_once():
    alive, most = weakref.WeakSet(), [0]

    class Part:
        def __init__(self, *sources):
            alive.add(self)
            most[0] = max(most[0], len(alive))

    Blocks(range(3**6), None).sum(Part, combine=Part)
    assert most[0] <= 6 + 2


@pytest.mark.parametrize("n", [0, 1, 100, 101, 10**9])
def test_spans_cover_the_rows_in_a_bounded_number_of_blocks(n):
    cuts = spans(n, 100)
    assert [cut.start for cut in cuts] + [n] == [0] + [cut.stop for cut in cuts]
    assert len(cuts) == min(max(1, -(-n // 100)), blocks.MOST_BLOCKS)
