"""A model written as text, so that the package and the brute force can each read it, and a failure can print it."""

from dataclasses import dataclass, field, replace

import policybounds as pb


@dataclass(frozen=True)
class Mean:
    value: str
    given: tuple[str, ...] = ()
    where: str | None = None


@dataclass(frozen=True)
class Moment:
    """The sum of the means is "<=" or "==" the constant. The first mean has the finest levels."""

    means: tuple[Mean, ...]
    sense: str
    constant: float = 0.0


@dataclass(frozen=True)
class Independent:
    latents: tuple[str, ...]
    of: tuple[str, ...]
    given: tuple[str, ...] = ()


@dataclass(frozen=True)
class Distributed:
    latent: str
    law: str
    of: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spec:
    """
    Attributes
    ----------
    variables : name -> (role, keywords).
    points : the values of the latents that the brute force may use. Text is evaluated in each row.
    outcomes : the same for the counterfactuals.
    thetas : the same for the parameters, other than `affine`, which is one more variable of its LP.
    """

    observed: tuple[str, ...]
    variables: dict
    support: tuple[str, ...]
    objective: Mean
    moments: tuple = ()
    counterfactual_support: tuple[str, ...] = ()
    points: list = field(default_factory=lambda: [{}], repr=False)
    outcomes: list = field(default_factory=lambda: [{}], repr=False)
    thetas: list = field(default_factory=lambda: [{}], repr=False)
    affine: str | None = None

    def but(self, **changes):
        return replace(self, **changes)

    def model(self):
        m = pb.Model()
        m.observed(*self.observed)
        for name, (role, keywords) in self.variables.items():
            getattr(m, role)(name, **{k: m[v] if k == "by" else v for k, v in keywords.items()})
        names = {**vars(pb), **{name: m[name] for name in m.variables}, "at": lambda name, level: m[name].at(level)}

        def read(text):
            return [*map(read, text)] or None if isinstance(text, tuple) else text and eval(text, names)

        m.support(*(read(self.support) or ()))
        m.counterfactual_support(*(read(self.counterfactual_support) or ()))
        for moment in self.moments:
            match moment:
                case Independent(latents, of, given):
                    m.moment(pb.independent(read(latents), of=read(of), given=read(given)))
                case Distributed(latent, law, of):
                    m.moment(pb.distributed(read(latent), read(law), of=read(of)))
                case Moment(means, sense, constant):
                    total = sum(pb.E(read(e.value), given=read(e.given), where=read(e.where)) for e in means)
                    m.moment(total <= constant if sense == "<=" else total == constant)
        m.objective(read(self.objective.value), where=read(self.objective.where))
        return m

    def problem(self, data):
        return pb.Problem(self.model(), data, weights="n")
