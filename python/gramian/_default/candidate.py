"""A model that `gramian.fit` may try, and the transforms of y that are worth trying."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .._inference.means import Mean
from .._inference.observations import Observations
from .._kernels import Kernel
from .._parameters import Param

#: Fewer points than this cannot bound the variance of log y, which the mean of y grows with.
_FEWEST_FOR_A_TRANSFORM = 10
#: Over a smaller ratio of the greatest value to the least, a logarithm is nearly linear.
LEAST_RATIO = 1.5
#: With more zeros, the square root's normal tail below zero takes over 3% from the mean of y.
_MOST_ZEROS = 1 / 3


@dataclass(frozen=True)
class Candidate:
    """Arguments of `GP`. The user's own noise and mean take precedence over the candidate's."""

    #: What it is, for the print. The transform is added to these.
    words: str
    kernel: Kernel
    transform: str | None = None
    noise: float | Param | None = None
    mean: Mean = None
    #: Added to the logarithm of its weight.
    log_prior: float = 0.0
    #: Gives the candidates to try next if this one takes the lead, each from this one's optimum.
    variants: Callable[[], Iterable[Candidate]] | None = None
    #: Whether its errors may lie far outside its intervals, even where the evidence is for it.
    is_bold: bool = False
    #: Whether it is so like the candidate that it varies that it is kept only if it takes the lead.
    must_lead: bool = False
    #: If not zero, its parameters are from so many rows, and it is exact however many there are.
    exact_rows: int = 0

    def next_to_try(self) -> Iterator[Candidate]:
        """Its `variants`, which are made one at a time."""
        return iter(self.variants() if self.variants else ())

    def __str__(self) -> str:
        return f"{self.words}, for {self.transform}(y)" if self.transform else self.words


def plausible_transforms(data: Observations) -> tuple[str | None, ...]:
    """From the weakest to the strongest. A y whose origin seems arbitrary is left as it is."""
    if len(data.Y) < _FEWEST_FOR_A_TRANSFORM:
        return (None,)
    least, greatest = data.Y.min(axis=0), data.Y.max(axis=0)
    if not ((least >= 0) & (greatest > LEAST_RATIO * least)).all():
        return (None,)
    if least.min() > 0:
        return None, "sqrt", "log"
    return (None, "sqrt") if (data.Y == 0).mean(axis=0).max() <= _MOST_ZEROS else (None,)
