"""What all programs of one search for a limit or a p-value share."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from policybounds.compiler.compiler import Compiler
from policybounds.inference.asymptotic.first_stage import FirstStage
from policybounds.inference.asymptotic.sampling import Sampling
from policybounds.inference.held_out.blocks import Blocks
from policybounds.inference.held_out.evidence import Folds
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime


@dataclass(frozen=True)
class Setting:
    """
    Attributes
    ----------
    blocks : set where levels are thin.
    is_just_identified : every optimal certificate gives the same estimator, so there is no selection to allow for.
    """

    compiler: Compiler
    sampling: Sampling
    first_stage: FirstStage | None
    blocks: Blocks | None
    is_just_identified: bool
    runtime: Runtime
    _folds: WeakKeyDictionary[Minimiser, Folds | None] = field(default_factory=WeakKeyDictionary)
    _holds_out: set[bool] = field(default_factory=set)

    @property
    def holds_out(self) -> bool:
        """Whether every program so far has had its multipliers held out."""
        return bool(self._holds_out) and all(self._holds_out)

    def folds(self, minimiser: Minimiser) -> Folds | None:
        """None unless multipliers are to be held out for this program, and can be."""
        if self.blocks is None or self.first_stage is not None:
            return None
        if minimiser not in self._folds:
            is_dropped = Folds.dropped_moments(self.compiler, minimiser.program, self.blocks)
            folds = None if is_dropped is None else Folds(minimiser, self.blocks, is_dropped, self.sampling)
            self._folds[minimiser] = folds
            self._holds_out.add(is_dropped is not None)
        return self._folds[minimiser]
