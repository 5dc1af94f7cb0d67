"""What all programs of one search for a limit or a p-value share."""

from weakref import WeakKeyDictionary

from policybounds.compiler.compiler import Compiler
from policybounds.inference.asymptotic.first_stage import FirstStage
from policybounds.inference.held_out.blocks import Blocks
from policybounds.inference.held_out.evidence import Folds
from policybounds.inference.noise.sampling import Sampling
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime


class Setting:
    """
    Parameters
    ----------
    blocks : if given, other rows choose the multipliers of each program that allows it.
    is_just_identified : every optimal certificate gives the same estimator, so there is no selection to allow for.
    """

    def __init__(
        self,
        compiler: Compiler,
        sampling: Sampling,
        first_stage: FirstStage | None,
        blocks: Blocks | None,
        is_just_identified: bool,
        runtime: Runtime,
    ) -> None:
        self.sampling, self.first_stage, self.runtime = sampling, first_stage, runtime
        self.is_just_identified = is_just_identified
        self._compiler, self._blocks = compiler, blocks
        self._folds: WeakKeyDictionary[Minimiser, Folds | None] = WeakKeyDictionary()
        self._has_held_out = self._has_failed_to = False

    @property
    def holds_out(self) -> bool:
        """Whether every program so far has had its multipliers held out."""
        return self._has_held_out and not self._has_failed_to

    def folds(self, minimiser: Minimiser) -> Folds | None:
        """None unless multipliers are to be held out for this program, and can be."""
        if self._blocks is None:
            return None
        if minimiser not in self._folds:
            is_dropped = Folds.dropped_moments(self._compiler, minimiser.program, self._blocks)
            if is_dropped is None:
                self._folds[minimiser], self._has_failed_to = None, True
            else:
                self._folds[minimiser] = Folds(minimiser, self._blocks, is_dropped, self.sampling)
                self._has_held_out = True
        return self._folds[minimiser]
