"""How a fit ended."""

from __future__ import annotations

from typing import Any

from .._value import Value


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
    """

    converged: bool
    objective: str
    value: float
    evaluations: int
    at_lower: tuple[str, ...]
    at_upper: tuple[str, ...]
    mixed_spreads: tuple[str, ...]
    noise_is_jitter: bool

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
    ) -> None:
        if not all(isinstance(n, str) for n in (objective, *at_lower, *at_upper, *mixed_spreads)):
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
        )

    @property
    def at_bounds(self) -> tuple[str, ...]:
        """The parameters that sit on either of their bounds."""
        return self.at_lower + self.at_upper

    def _arguments(self) -> dict[str, Any]:
        return dict(vars(self))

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
        return "; ".join(parts)
