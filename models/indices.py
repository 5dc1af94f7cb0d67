"""What the threshold models share: the coefficients of a linear index, and what is known of its shock."""

from collections.abc import Mapping, Sequence
from math import inf
from numbers import Real
from typing import Any

import policybounds as pb
from policybounds.models import arguments

SHOCKS = ("median", "independent", "normal", "logistic")
LAWS = ("normal", "logistic")


def declare_coefficients(
    m: pb.Model, ranges: Mapping[str, tuple[float, float]], given: Any, bound: float | None, needs_box: bool
) -> dict[str, Any]:
    """Each coefficient, as a number or a parameter.

    `ranges` is what the model allows. The user's `given` fixes a coefficient at a number, confines it to (low, high) or
    equates it with another by name; `bound` limits the size of the rest.
    """
    settings = arguments.mapping(given, "coefficients", f'{{"{next(iter(ranges))}": (0, 1)}}')
    size = inf if bound is None else arguments.number(bound, "bound", least=0)
    for name in settings:
        arguments.one_of(name, ranges, "a key of coefficients")
    found: dict[str, Any] = {}
    own = [name for name in ranges if not isinstance(settings.get(name), str)]
    for name in own:
        low, high = ranges[name]
        setting = settings.get(name, (max(low, -size), min(high, size)))
        if isinstance(setting, Real):
            found[name] = arguments.number(setting, "coefficients")
            continue
        found[name] = m.parameter(name, bounds=setting)
        if needs_box and inf in map(abs, setting):
            raise pb.ModelError(
                f'This model needs a finite range for "{name}". The range is an assumption: give a generous one, '
                "for all coefficients by bound= or for each by coefficients=."
            )
    for name in ranges.keys() - own:
        found[name] = found[arguments.one_of(settings[name], own, f'coefficients["{name}"]')]
    for name, (low, high) in ranges.items():
        value = found[name]
        ends = [value] if isinstance(value, float) else m.variables[str(value)].bounds or ()
        if not all(low <= end <= high for end in ends):
            raise pb.ModelError(
                f'"{name}" must lie in [{low:g}, {high:g}], but coefficients= gives {settings[name]!r}.'
            )
    return found


def restrict_shocks(m: pb.Model, u: Sequence[Any], shocks: str, exogenous: Sequence[Any], corr: Any = 0) -> None:
    """State one of SHOCKS. A single statement says it all, so that dropping it leaves nothing behind."""
    if shocks == "median":
        m.moment([pb.E(each <= 0, given=exogenous) == 0.5 for each in u], name="median-independent shocks")
    elif shocks in LAWS:
        law = pb.Normal(corr) if shocks == "normal" else pb.Logistic()
        kind = "mutually independent logistic" if shocks == "logistic" and len(u) > 1 else shocks
        m.moment(pb.distributed(u, law, of=exogenous), name=f"{'exogenous ' if exogenous else ''}{kind} shocks")
    elif exogenous:
        m.moment(pb.independent(u, of=exogenous), name="exogenous shocks")
