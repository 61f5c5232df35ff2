"""The fit of a `PerTarget` model, whose parts are fitted one by one."""

from __future__ import annotations

from collections.abc import Sequence

from .._inference.latent import Latent
from .._inference.observations import Observations
from .._inference.per_target import PerTargetModel, joined
from .._kernels import PerTarget
from .report import FitReport


def joined_fits(
    kernel: PerTarget, data: Observations, fits: Sequence[tuple[Latent, FitReport]]
) -> tuple[Latent, FitReport]:
    """The distribution and the report of the whole, which has the loadings of this kernel."""
    parts, reports = zip(*fits, strict=True)
    model = PerTargetModel.of(kernel, [part.model for part in parts])
    data = data._replace(schema=model.with_levels(data.X, data.schema))
    latent, prefixes = joined(model, data, parts), model.prefixes()
    names = [prefix[:-1] for prefix in prefixes]
    if model.components is None and data.target_names:
        names = list(data.target_names)

    def parameters(attribute: str) -> tuple[str, ...]:
        pairs = zip(prefixes, reports, strict=True)
        return tuple(prefix + name for prefix, of in pairs for name in getattr(of, attribute))

    between = model.components.log_density(data.Y) if model.components else 0.0
    return latent, reports[0]._replace(
        converged=all(report.converged for report in reports),
        value=sum(report.value for report in reports) + between,
        evaluations=sum(report.evaluations for report in reports),
        **{key: parameters(key) for key in ("at_lower", "at_upper", "mixed_spreads")},
        default_priors=reports[0].default_priors and [report._priors for report in reports],
        noise_is_jitter=any(report.noise_is_jitter for report in reports),
        candidates=[
            (f"{name}: {words}", weight)
            for name, report in zip(names, reports, strict=True)
            for words, weight in report.candidates
        ],
        approximation="; ".join(dict.fromkeys(filter(None, (r.approximation for r in reports)))),
    )
