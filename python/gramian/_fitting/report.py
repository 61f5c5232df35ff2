"""How a fit ended."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from .._inference.model import Model
from .._inference.observations import Observations
from .._value import Value
from .stderr import Priors, standard_errors


class FitReport(Value):
    """How a fit ended. Parameters have the names that they have in `GP.parameters`.

    Attributes
    ----------
    converged : bool
        Whether the search stopped because no step was left that would gain anything.
    objective : str
        "ml" or "reml".
    value : float
        The objective at the end, with the log density of any priors.
    evaluations : int
        How often the likelihood was computed, on subsets of the data too.
    at_lower, at_upper : tuple of str
        The parameters that sit on a bound, be it the user's or one derived from the data.
    mixed_spreads : tuple of str
        The length scales that each had to serve columns of very different spread.
    noise_is_jitter : bool
        Whether the fitted noise is only the least that float64 resolves beside this kernel. The
        data's own may be anything below it.
    default_priors : bool
        Whether parameters without a prior of the user's had the default ones.
    copies : int
        How many rows equal an earlier one in X, y and ``y_var``.
    copies_count_once : bool
        Whether the model leaves those out.
    candidates : tuple of (str, float)
        What `gramian.fit` chose, in words, and the weight of each, from the most probable down.
    approximation : str
        What `gramian.fit` approximated because the data are many; empty if nothing.
    """

    converged: bool
    objective: str
    value: float
    evaluations: int
    at_lower: tuple[str, ...]
    at_upper: tuple[str, ...]
    mixed_spreads: tuple[str, ...]
    noise_is_jitter: bool
    default_priors: bool
    copies: int
    copies_count_once: bool
    candidates: tuple[tuple[str, float], ...]
    approximation: str
    _fitted: tuple[Model, Observations] | None = None
    #: `default_priors`, or the informative prior that stood for them.
    _priors: Priors

    def __init__(
        self,
        converged: bool,
        objective: str,
        value: float,
        evaluations: int,
        at_lower: tuple[str, ...] = (),
        at_upper: tuple[str, ...] = (),
        mixed_spreads: tuple[str, ...] = (),
        noise_is_jitter: bool = False,
        default_priors: Priors = False,
        copies: int = 0,
        copies_count_once: bool = False,
        candidates: Sequence[tuple[str, float]] = (),
        approximation: str = "",
    ) -> None:
        texts = objective, *at_lower, *at_upper, *mixed_spreads, *dict(candidates), approximation
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("the objective and the parameters must be named by text")
        vars(self).update(
            converged=bool(converged),
            objective=objective,
            value=float(value),
            evaluations=int(evaluations),
            at_lower=tuple(at_lower),
            at_upper=tuple(at_upper),
            mixed_spreads=tuple(mixed_spreads),
            noise_is_jitter=bool(noise_is_jitter),
            default_priors=bool(default_priors),
            copies=int(copies),
            copies_count_once=bool(copies_count_once),
            candidates=tuple((words, float(weight)) for words, weight in candidates),
            approximation=approximation,
            _priors=default_priors,
        )

    @property
    def at_bounds(self) -> tuple[str, ...]:
        """The parameters that sit on either of their bounds."""
        return self.at_lower + self.at_upper

    @cached_property
    def stderr(self) -> dict[str, float]:
        """The parameters' standard errors in natural units, from the objective's curvature.

        One on a bound has NaN, and one that nothing determines has infinity. They are computed when
        first read, at the cost of at most about one gradient for each parameter.
        """
        return self._standard_errors(only_if_quick=False) or {}

    def _stderr_for_printing(self) -> dict[str, float] | None:
        """`stderr`, if it is known already or quick to compute."""
        return self.stderr if "stderr" in vars(self) else self._quick_stderr

    @cached_property
    def _quick_stderr(self) -> dict[str, float] | None:
        if (errors := self._standard_errors(only_if_quick=True)) is not None:
            vars(self)["stderr"] = errors
        return errors

    def _standard_errors(self, only_if_quick: bool) -> dict[str, float] | None:
        if self._fitted is None:
            return {}
        restricted, held = self.objective == "reml", self.at_bounds
        return standard_errors(*self._fitted, restricted, self._priors, held, only_if_quick)

    def _replace(self, **changes: Any) -> FitReport:
        """A report that differs in these attributes."""
        arguments: dict[str, Any] = self._arguments() | {"default_priors": self._priors}
        return FitReport(**arguments | changes)

    def _of(self, model: Model, data: Observations) -> FitReport:
        """An equal report, which knows what was fitted."""
        twin = self._replace()
        vars(twin)["_fitted"] = model, data
        return twin

    def _arguments(self) -> dict[str, Any]:
        derived = "stderr", "_quick_stderr", "_fitted", "_priors"
        return {key: item for key, item in vars(self).items() if key not in derived}

    def __reduce__(self) -> tuple[Any, ...]:
        """Apart from its posterior, it carries the standard errors in place of the data."""
        return *super().__reduce__(), {"stderr": self.stderr}

    def __str__(self) -> str:
        ending = "converged" if self.converged else "did not converge"
        count = f"{self.evaluations} evaluation{'s' * (self.evaluations != 1)}"
        parts = [f"{self.objective.upper()}, {ending} in {count}"]
        for side, names in ("lower", self.at_lower), ("upper", self.at_upper):
            if names:
                parts.append(f"on the {side} bound: {', '.join(names)}")
        parts += [
            f"{name} serves columns of very different spread, so give each its own length scale"
            for name in self.mixed_spreads
        ]
        if self.noise_is_jitter:
            parts.append("the noise is only jitter, and the data's own may be anything below it")
        if self.copies:
            rows = "1 row copies" if self.copies == 1 else f"{self.copies} rows copy"
            how = "once" if self.copies_count_once else "as independent measurements"
            parts.append(f"{rows} another in X and y, and copies count {how}")
        return "; ".join(parts)
