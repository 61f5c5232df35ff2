"""A posterior as people read it: as text, and as HTML for notebooks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._fitting.report import FitReport
from .._inference.latent import Latent
from .._inference.likelihoods import Multiclass
from .._inference.per_target import PerTargetModel
from .._kernels import Constant, Kernel, Product, Sum
from .._kernels.warped import Warped
from .._solvers import Solver
from .._solvers.replicates import Merged
from .._value import Value, abridged

_MOST_ROWS = 40  # of parameters, and of coefficients
_MOST_LISTED_COLUMNS = 4
_HEADER = "parameter", "value", "std. error"
_UNREAD_ERROR = "see fit_report.stderr"  # in the place of one that is slow to compute

_Row = tuple[str, str, str]


class Summary:
    """A title, some facts, and for a fitted model a table of its estimates."""

    def __init__(self, latent: Latent, points: int, report: FitReport | None) -> None:
        d = latent.observed.X.shape[1]
        self.title = f"Posterior of {points} points in {d} dimension{'s' * (d > 1)}"
        if (count := len(latent.members()[1])) > 1 and not isinstance(latent.model, PerTargetModel):
            self.title += f", averaged over {count} models"
        #: The weight of each kind of model that `gramian.fit` chose, and the words for it.
        self.choices: list[tuple[str, str]] = []
        if report is not None:
            chosen = (
                (_printable(words), f"{weight:.0%}", "") for words, weight in report.candidates
            )
            self.choices = [(weight, words) for words, weight, _ in _shortened(chosen)]
        self.caption = "The most probable:" if count > 1 else ""
        self.facts = [
            (name, _printable(str(fact) if isinstance(fact, Value) else abridged(str(fact))))
            for name, fact in _facts(latent, report).items()
            if fact is not None
        ]
        self.rows: list[_Row] = []
        if report is not None:
            self.rows = _shortened(_parameters(latent, report)) + _shortened(_coefficients(latent))

    def text(self) -> str:
        """Lines with aligned columns."""
        lines = [self.title, *(f"  {weight:>4}  {words}" for weight, words in self.choices)]
        lines += [self.caption] * bool(self.caption)
        lines += [f"  {name + ':':<14}{fact}" for name, fact in self.facts]
        if self.rows:
            table = [_HEADER, *self.rows]
            a, b, c = (max(map(len, column)) for column in zip(*table, strict=True))
            lines += ["", *(f"  {name:<{a}}  {x:>{b}}  {error:>{c}}" for name, x, error in table)]
        return "\n".join(lines)

    def html(self) -> str:
        """Every cell is escaped, and the classes keep MathJax from reading dollar signs."""
        from html import escape

        def row(first: str, *others: str, tag: str = "td", align: str = "right") -> str:
            cells = [(first, "left"), *((each, align) for each in others)]
            inner = (f'<{tag} style="text-align:{a}">{escape(text)}</{tag}>' for text, a in cells)
            return f"<tr>{''.join(inner)}</tr>"

        captions = [(self.caption, "")] * bool(self.caption)
        groups = self.choices, captions + self.facts
        tables = [[row(*pair, align="left") for pair in group] for group in groups if group]
        if self.rows:
            tables.append([row(*_HEADER, tag="th"), *(row(*each) for each in self.rows)])
        body = "".join(f"<table>{''.join(rows)}</table>" for rows in tables)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self.title)}</p>{body}</div>'


def _facts(latent: Latent, report: FitReport | None) -> dict[str, object]:
    model, factor = latent.model, latent.regressions()[0][0].factor
    noises = np.ravel(model.noise.value).tolist()
    facts: dict[str, object] = {"kernel": model.kernel, "noise": ", ".join(map(str, noises))}
    if report is not None:
        values = [float(_digits(each.value)) for each in model.kernel.hyperparameters()]
        facts["kernel"] = model.kernel.with_values(np.array(values))
        facts["noise"] = ", ".join(map(_digits, noises))
        # The maps of a kernel that was chosen for a table are too long for a line.
        if report.candidates and model.kernel.has_levels and not isinstance(model, PerTargetModel):
            schema = latent.observed.schema
            columns = schema.names or [f"x{j}" for j in range(schema.width)]
            facts["kernel"] = _outline(model.kernel, columns)
    if isinstance(model, PerTargetModel):  # whose parameters are too many for a line
        parts = "targets" if model.components is None else "components of the targets"
        facts = {"kernel": f"one for each of {len(model.models)} {parts}"}
    facts |= {
        "mean": model.mean,
        "scales": model.scales and ", ".join(map(_digits, model.scales)),
        "likelihood": None if model.likelihood.is_gaussian else type(model.likelihood).__name__,
        "transform": model.transform and model.transform.name,
        "solver": model.solver or _chosen(factor.plan.solver),
        **factor.plan.solver.choices(),
        "jitter": max(stage.jitter for stage in latent.stages()) or None,
    }
    if (points := factor.inducing_points) is not None:
        facts["unexplained"] = f"{factor.unexplained:.3g}, with {len(points)} inducing points"
    facts["approximate"] = (report and report.approximation) or None
    return facts | {"log evidence": f"{latent.log_evidence():.6g}", "fit": report}


def _outline(kernel: Kernel, names: Sequence[str]) -> str:
    """A table's kernel as a formula. Each part has the name of its parameters, and its columns."""
    totals, seen = Counter(map(type, kernel.nested_leaves())), Counter[type]()

    def text(part: Any, names: Sequence[str]) -> str:
        if isinstance(part, Sum | Product):
            return (" + " if isinstance(part, Sum) else " * ").join(
                f"({inner})" if isinstance(part, Product) and " + " in inner else inner
                for inner in [text(child, names) for child in part.parts]
            )
        if isinstance(part, Warped):
            return text(part.kernel, _coordinate_names(part, names))
        seen[kind := type(part)] += 1
        label = kind.__name__.lower() + f"_{seen[kind]}" * (totals[kind] > 1)
        if isinstance(part, Constant):
            return label
        columns = [names[j] for j in part.columns(len(names))]
        is_long = len(columns) > _MOST_LISTED_COLUMNS
        return f"{label}({f'{len(columns)} columns' if is_long else ', '.join(columns)})"

    return text(kernel, names)


def _coordinate_names(mapping: Warped, names: Sequence[str]) -> list[str]:
    """A name for each coordinate on which the map's kernel acts."""
    columns = [names[j] for j in mapping.columns(len(names))]
    bent = zip(columns, np.isfinite(mapping.widths), strict=True)
    marks = [f"gap in {columns[j]}" for j in mapping.marked]
    return [f"warped {name}" if is_bent else name for name, is_bent in bent] + marks


def _chosen(solver: Solver) -> str:
    """The name of the one that the default took."""
    if isinstance(solver, Merged):
        return f"{_chosen(solver.solver)}, with repeated points merged"
    return type(solver).__name__


def _parameters(latent: Latent, report: FitReport) -> Iterator[_Row]:
    """One that serves a single named column is shown with that name."""
    model, names = latent.model, latent.observed.schema.names
    vector, errors, served = model.vector, None, dict[int, str]()
    kernels = model.kernel.parts if isinstance(model, PerTargetModel) else [model.kernel]
    for kernel, span in zip(kernels, vector.parts.values(), strict=False) if names else ():
        served |= {span.start + i: name for i, name in _served_columns(kernel, names or ())}
    with suppress(MemoryError, ValueError):  # printing must not fail for want of them
        errors = report._stderr_for_printing()
    for name, value, position in zip(
        model.names(), vector.parameters, vector.first_uses, strict=True
    ):
        column = f" ({served[position]})" if position in served else ""
        error = _UNREAD_ERROR if errors is None else _digits(errors.get(name, math.nan))
        error = "on a bound" if name in report.at_bounds else error
        yield _printable(name + column), _digits(value), error


def _served_columns(kernel: Kernel, names: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The position of each length scale that is one of a column's own, and that column's name."""
    first = 0
    for leaf in kernel.leaves():
        labels, columns = enumerate(leaf.own_labels(""), first), leaf.columns(len(names))
        if isinstance(leaf, Warped):
            inner = _coordinate_names(leaf, names)
            yield from ((first + i, name) for i, name in _served_columns(leaf.kernel, inner))
        lengths = [position for position, label in labels if ".length_scale" in label]
        if len(lengths) == len(columns) and len(names) > 1:
            yield from zip(lengths, (names[j] for j in columns), strict=True)
        first += len(leaf.hyperparameters())


def _coefficients(latent: Latent) -> Iterator[_Row]:
    """There are none for the targets of a model of components, which has its own."""
    has_components = isinstance(latent.model, PerTargetModel) and latent.model.components
    if has_components or (trend := latent.trend()) is None:
        return
    (coefficients, covariance), data = trend, latent.observed
    terms = [f"[{i}]" for i in range(len(coefficients))]
    if isinstance(latent.model.mean, str):
        columns = data.schema.names or [f"column {j}" for j in range(data.schema.width)]
        terms = [" (intercept)", *(f" ({name})" for name in columns)]
    likelihood = latent.model.likelihood
    names = likelihood.classes if isinstance(likelihood, Multiclass) else data.target_names
    for j in range(data.Y.shape[1]):
        name = names[j] if names else f"target {j}"
        of = "" if data.flat else f" of {name}"
        for i, value in enumerate(coefficients[:, j]):
            error = math.sqrt(covariance[i, i, j])
            yield _printable(f"trend{terms[i]}{of}"), _digits(value), _digits(error)


def _shortened(rows: Iterator[_Row]) -> list[_Row]:
    """The last row stays, since that of the parameters is the noise."""
    found = list(rows)
    if len(found) <= _MOST_ROWS:
        return found
    return [
        *found[: _MOST_ROWS - 2],
        (f"... {len(found) - _MOST_ROWS + 1} more", "", ""),
        found[-1],
    ]


def _digits(value: float) -> str:
    return f"{value:.4g}"


def _printable(text: str) -> str:
    """A user's name may hold line breaks, or a terminal's control codes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
