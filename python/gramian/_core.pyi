"""What each `_core_<instruction set>` module holds. Shapes are noted in cpp/bindings."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from ._types import Array, Term

eigen_version: str

def num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def is_plain(value: object, /) -> bool: ...
def is_clean(value: object, /) -> bool: ...

# Linear algebra

smallest_eigenvalue: float

def cholesky(
    K: Array, epsilon: float, max_jitter: float, scale: Array | None, /
) -> tuple[Array, Array]: ...
def colour(z: Array, C: Array, scale: Array, /) -> Array: ...
def least_jitter(floor: float, attempt: Callable[[float], int | None], /) -> float: ...
def solve(L: Array, b: Array, /) -> Array: ...
def solve_lower(L: Array, b: Array, /) -> Array: ...
def solve_upper(L: Array, b: Array, /) -> Array: ...
def sqrt_psd(
    K: Array,
    epsilon: float,
    rtol: float,
    scale: float,
    eigh: Callable[[Array], tuple[Array, Array]],
    /,
) -> Array: ...
def symmetric(K: Array, epsilon: float, /) -> Array: ...
def product(a: Array, b: Array, /) -> Array: ...
def inner_products(left: Array, right: Array, shared: int, /) -> tuple[Array, Array]: ...

class Cholesky:
    def __init__(self, L: Array = ..., /) -> None: ...
    @property
    def jitter(self) -> float: ...
    def logdet(self) -> float: ...
    def solve(self, b: Array, /) -> Array: ...
    def solve_lower(self, b: Array, /) -> Array: ...
    def solve_upper(self, b: Array, /) -> Array: ...
    def lower(self) -> Array: ...

# Kernels

class Kernel:
    def __init__(
        self,
        structure: Sequence[Term],
        parameters: Sequence[float],
        dimension: int,
        functions: Sequence[Callable[..., Iterable[Array]]],
        /,
    ) -> None: ...
    def with_parameters(self, parameters: Array, /) -> Kernel: ...
    def gram(self, X: Array, Y: Array | None, /) -> Array: ...
    def diagonal(self, X: Array, /) -> Array: ...
    def diagonal_input_gradients(self, Q: Array, /) -> Array: ...
    def select(
        self, X: Array, max_rank: int, tolerance: float, seek_low_rank: bool, /
    ) -> tuple[NDArray[np.intp], Array, Array, bool]: ...

class Points:
    def __init__(self, kernel: Kernel, X: Array, /) -> None: ...
    def pull_back(self, weights: Array, /) -> Array: ...
    def pull_back_diagonal(self, weights: Array, /) -> Array: ...
    def input_gradients(
        self, Q: Array, shared: Array, per_query: Array | None, /
    ) -> tuple[Array, Array]: ...

def sum_fourier_features(
    frequencies: Array, weights: Array, rows_per_group: int, Q: Array, with_gradients: bool, /
) -> Array: ...
def embed_on_sphere(X: Array, radius: float, /) -> Array: ...

# Statistics

def variogram_sums(
    coordinates: Array,
    sorted_row: int,
    y: Array,
    width: float,
    bins: int,
    angle: float | None,
    tolerance: float,
    /,
) -> Array: ...
def central_intervals(
    weights: Array, means: Array, variances: Array, z: float, /
) -> tuple[Array, Array]: ...

# The inducing-point solver

def inducing_factor(z: Points, ridge: float, /) -> tuple[Array, int | None]: ...
def inducing_are_independent(z: Points, /) -> bool: ...
def inducing_factor_inner(triangle: Array, m: int, /) -> tuple[Array, Array, bool]: ...
def inducing_sums(
    z: Points,
    L: Array,
    X: Array,
    B: Array,
    prior: Array,
    noise: Array,
    resolved: Array,
    weight: float,
    /,
) -> tuple[Array, Array, float, float, float, float, int, Array]: ...
def inducing_explained_variances(z: Points, L: Array, X: Array, /) -> Array: ...
def forecast_rank(kernel: Kernel, X: Array, pivots: int, tolerance: float, /) -> float: ...
def inducing_cross_product(x: Points, Q: Array, columns: Array, /) -> Array: ...
def inducing_pull_back_rows(
    z: Points,
    L: Array,
    X: Array,
    R: Array,
    noise: Array,
    T: Array,
    u: Array,
    beta: Array,
    whitened: bool,
    /,
) -> tuple[Array, Array, Array]: ...
def inducing_predict(
    z: Points, L: Array, inner: Array, Q: Array, beta: Array, with_variances: bool, /
) -> tuple[Array, Array]: ...
def inducing_covariance(z: Points, L: Array, inner: Array, q: Points, q2: Points, /) -> Array: ...

# Fitting

class Prior:
    def __init__(
        self,
        centre: Array,
        precision: Array,
        groups: Sequence[Sequence[int]],
        amplitudes: Sequence[tuple[int, float]],
        noises: Sequence[int],
        constants: Sequence[float],
        /,
    ) -> None: ...

class SearchSpace:
    def __init__(
        self,
        values: Array,
        links: Sequence[tuple[int, int, float, bool]],
        rows: Array,
        prior: Prior | None,
        factor_columns: Sequence[Sequence[int]],
        /,
    ) -> None: ...
    def values_at(self, x: Array, /) -> Array: ...

class LikelihoodFunction:
    @overload
    def __init__(self, evaluate: Callable[[Array], Any], /) -> None: ...
    @overload
    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        y_var: Array,
        B: Array,
        n_basis: int,
        min_jitter: float,
        restricted: bool,
        /,
    ) -> None: ...

class Objective:
    def __init__(
        self,
        space: SearchSpace,
        likelihood: LikelihoodFunction,
        priors: Callable[[Array], tuple[float, Array, Array]] | None,
        separate_scales: bool,
        proximal_precision: float,
        count: Callable[[int], None],
        /,
    ) -> None: ...
    def at(
        self, x: Array, proximal_centre: Array | None, with_gradient: bool, /
    ) -> tuple[float, Array]: ...
    def profiled(self, starts: Array, /) -> tuple[Array, Array]: ...
    def maximize(
        self,
        starts: Sequence[tuple[Array, Array | None]],
        tolerance: float,
        max_steps: int,
        tries_bounds: bool,
        rival: float,
        /,
    ) -> list[tuple[Array, float, bool, Array]]: ...
    def curvature(self, x: Array, /) -> Array | None: ...
    def sample(
        self,
        mode: Array,
        curvature: Array,
        integrates_scale: bool,
        schedule: tuple[int, int, int, int, float],
        seed: int,
        /,
    ) -> Array: ...
    def scales(self, x: Array, /) -> Array: ...

# The dense solver

_Factored: TypeAlias = tuple[Cholesky, float, float, Array, Array, Array]

def dense_factor(head: Cholesky, x: Points, noise: Array, floor: float, /) -> Cholesky: ...
def dense_factor_system(
    head: Cholesky,
    x: Points,
    noise: tuple[float, Array],
    B: Array,
    n_basis: int,
    floor: float,
    rule: tuple[float, bool],
    /,
) -> _Factored: ...
def dense_predict(
    factor: Cholesky, x: Points, Q: Array, alpha: Array, with_variances: bool, /
) -> tuple[Array, Array]: ...
def dense_explain(
    factor: Cholesky, x: Points, Q: Array, alpha: Array, /
) -> tuple[Array, Array, Array]: ...
def dense_covariance(factor: Cholesky, x: Points, q: Points, q2: Points, /) -> Array: ...
def dense_gradient(
    factor: Cholesky, x: Points, alpha: Array, weight: float, /
) -> tuple[Array, Array]: ...
def dense_derivative_products(factor: Cholesky, x: Points, v: Array, /) -> Array: ...
def dense_inverse_diagonal(factor: Cholesky, /) -> Array: ...

# Likelihoods

class Family:
    successes: Family
    counts: Family
    student: Family
    varying_noise: Family

def tilted(
    family: Family, scalar: float, y: float, exposure: float, mean: float, variance: float, /
) -> list[float]: ...
def update_sites(
    family: Family,
    scalar: float,
    y: Array,
    exposure: Array | float,
    noise: Array | float,
    prior_variances: Array | float,
    marginals: Array,
    /,
) -> tuple[Array, Array, float, Array, Array, float, float]: ...
def settle_sites(
    sweep: Callable[[Array, Array], tuple[Array, tuple[Array, Array], float]],
    start: tuple[Array, Array],
    settling: tuple[bool, float, int, int, float | None],
    /,
) -> tuple[bool, float]: ...

class SiteEvidence:
    def __init__(
        self,
        family: Family,
        kernels: list[Kernel],
        X: Array,
        y_var: Array,
        exposure: Array | float,
        basis: Array,
        prior_precision: float,
        targets: Sequence[tuple[Array, Array, tuple[Array, Array]]],
        settling: tuple[bool, float, int, int, float | None],
        is_precise: bool,
        /,
    ) -> None: ...
    def function(self) -> LikelihoodFunction: ...
    def settled(self, values: Array, /) -> tuple[Array, Array] | None: ...

def maximize_logistic(
    factor: Cholesky,
    precisions: Array,
    y: Array,
    start: Array,
    proposal: Array,
    tolerance: float,
    most_steps: int,
    /,
) -> tuple[float, Array, Array]: ...

# Trends

def orthonormaliser(columns: Array, sizes: Array, /) -> Array: ...
def estimate_trend(squares: Array, cross: Array, /) -> tuple[Array, Array, Array, float]: ...
def log_density(misfit: Array, scales: Array | None, degrees: int, logdet: float, /) -> float: ...
def add_trend(
    ordinary: Array, correction: Array, root: Array, smoothed: Array, H: Array, var: Array | None, /
) -> Array: ...
def mix_moments(
    weights: Array, means: Array, variances: Array, d_means: Array | None, d_vars: Array | None, /
) -> tuple[Array, ...]: ...

class Ensemble:
    def __init__(self, members: Sequence[tuple[Any, ...]], /) -> None: ...
    def predict(
        self, Q: Array, H: Array, d_H: Array | None, with_noise: bool, with_slopes: bool, /
    ) -> tuple[Array, ...]: ...

# The Vecchia solver

_Indices: TypeAlias = NDArray[np.signedinteger[Any]]

class NeighborTree:
    def __init__(self, Z: Array, first: int, /) -> None: ...
    def may_stop_early(self) -> bool: ...
    def by_leaf(self) -> _Indices: ...
    def places(self) -> _Indices: ...
    def nearest(self, Z: Array, count: int, limits: _Indices | None, /) -> _Indices: ...

def renumber(sets: _Indices, /) -> tuple[_Indices, _Indices]: ...
def vecchia_whiten(
    x: Points, noise: Array, sets: _Indices, B: Array, floor: float, /
) -> tuple[float, float, Array]: ...
def vecchia_gradient(
    x: Points,
    noise: Array,
    sets: _Indices,
    R: Array,
    weight: float,
    jitter: float,
    by_each_noise: bool,
    /,
) -> tuple[Array, Array]: ...
def vecchia_information(
    x: Points, noise: Array, sets: _Indices, residual: Array, jitter: float, /
) -> Array: ...
def vecchia_krige(
    x: Points,
    noise: Array,
    sets: _Indices,
    B: Array,
    floor: float,
    part: Points | None,
    with_weights: bool,
    /,
) -> tuple[Array, Array, Array]: ...
def vecchia_input_gradients(
    x: Points, noise: Array, sets: _Indices, B: Array, floor: float, /
) -> Array: ...
def vecchia_covariance(
    a: tuple[Points, _Indices, Array],
    b: tuple[Points, _Indices, Array],
    same_point: _Indices,
    noise: Array,
    /,
) -> Array: ...
def vecchia_propagate(
    order: _Indices, neighbors: _Indices, weights: Array, innovations: Array, /
) -> Array: ...

# Replicates

def sample_has_repeats(X: Array, /) -> bool: ...
def number_sites(X: Array, /) -> tuple[_Indices, _Indices]: ...
def merge_replicates(
    site: _Indices, sites: int, noise: Array, B: Array, /
) -> tuple[float, Array, Array, Array, Array, Array, Array]: ...

# The grouped solver

_Sparse: TypeAlias = tuple[Array, _Indices, _Indices]

class Levels:
    def __init__(self, level_of_row: _Indices, /) -> None: ...

class LevelGram:
    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        levels: Levels,
        extra: Array,
        level_of_extra: _Indices,
        max_rank: int,
        tolerance: float,
        /,
    ) -> None: ...
    @property
    def finished(self) -> bool: ...
    @property
    def features(self) -> int: ...
    def last_shares(self) -> Array: ...
    def values(self) -> Array: ...
    def expand(self, weights: Array, /) -> Array: ...
    def pull_back(self, alpha: Array, weight: float, solved: Array, /) -> Array: ...
    def derivative_products(self, v: Array, /) -> Array: ...
    def query_features(self, Q: Array, level_of: _Indices, slopes: bool, /) -> _Sparse: ...

class Elimination:
    def __init__(
        self,
        blocks: Levels,
        terms: Sequence[LevelGram],
        local: int,
        noise: Array,
        diagonal: Array,
        /,
    ) -> None: ...
    @property
    def breakdown(self) -> int | None: ...
    @property
    def logdet(self) -> float: ...
    @property
    def crossed(self) -> int: ...
    @property
    def unknowns(self) -> int: ...
    def unknowns_of(self, term: int, /) -> _Indices: ...
    def solve(self, R: Array, /) -> tuple[Array, Array]: ...
    def crossed_inverse(self) -> Array: ...
    def selected_inverse(self, crossed_inverse: Array, /) -> tuple[list[Array], Array, Array]: ...
    def whitening(self) -> _Sparse: ...

def sparse_row_forms(left: _Sparse, middle: Array, right: _Sparse, /) -> Array: ...

# The state-space solver

def state_space_form(kernel: Kernel, /) -> tuple[int, int, int, int, float] | None: ...
def in_order(times: Array, /) -> tuple[Array, _Indices | None]: ...
def state_space_draw(kernel: Kernel, times: Array, normals: Array, /) -> Array: ...

class Smoother:
    @staticmethod
    def record_size(state: int, columns: int, for_variances: bool, /) -> int: ...
    def predict(
        self, Q: Array, summand: int, prior: float, with_variances: bool, /
    ) -> tuple[Array, Array]: ...
    def input_gradients(self, Q: Array, /) -> tuple[Array, Array]: ...

class Skeletonisation:
    def __init__(
        self,
        kernels: list[Kernel],
        times: Array,
        noise: Array,
        jitter: float,
        low: float,
        high: float,
        sharpness: float,
        leaf_size: int,
        compression_cost: float,
        reserve: Callable[[float], None],
    ) -> None: ...
    def logdet(self) -> float: ...
    def shape(self) -> list[tuple[int, int]]: ...
    def whiten(self, B: Array, /) -> Array: ...
    def unwhiten(self, W: Array, /) -> Array: ...
    def inverse_diagonal(self) -> Array: ...
    def gradient(self, alpha: Array, weight: float, /) -> Array: ...
    def derivative_products(self, v: Array, /) -> Array: ...
    def predict(
        self, kernel: Kernel, times: Array, alpha: Array, variance: bool, /
    ) -> tuple[Array, Array]: ...
    def input_gradients(
        self, times: Array, alpha: Array, variance: bool, /
    ) -> tuple[Array, Array]: ...
    def covariance(self, times: Array, times2: Array | None, /) -> Array: ...

class SequentialFilter:
    def __init__(
        self, kernel: Kernel, columns: int, n_basis: int, noise: float, jitter: float, /
    ) -> None: ...
    def summary(self) -> tuple[float, float, Array, Array]: ...
    @property
    def time(self) -> float: ...
    def continued(self, times: Array, y_var: Array, B: Array, /) -> SequentialFilter | None: ...
    def forecast(
        self, Q: Array, summand: int, prior: float, with_variances: bool, /
    ) -> tuple[Array, Array] | None: ...

class Filter:
    def __init__(
        self,
        kernel: Kernel,
        times: Array,
        y_var: Array,
        B: Array,
        shared: int,
        noise: float,
        floor: float,
        /,
    ) -> None: ...
    def summary(self) -> tuple[float, float, Array, Array]: ...
    def end(self) -> SequentialFilter: ...
    def boundaries(self) -> Array: ...
    def solve(self, R: Array | None, /) -> Array: ...
    def inverse_diagonal(self) -> Array: ...
    def gradient(self, combined: Array, combined_boundaries: Array, weight: float, /) -> Array: ...
    def covariance(self, Q: Array, Q2: Array | None, /) -> Array: ...
    def smooth(self, R: Array | None, for_variances: bool, /) -> Smoother: ...
