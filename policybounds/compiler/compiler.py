"""One model on one sample, ready to be compiled for any part of the parameter space. `passes` does the work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.passes import compile_program, latents_by_order
from policybounds.compiler.plan import Plan, Request, Source, first_cells
from policybounds.compiler.program import Program, Query
from policybounds.compiler.restrictions import restricted_domain
from policybounds.compiler.rewriting import prepared
from policybounds.compiler.sample.cells import has_many_values, looks_continuous
from policybounds.compiler.sample.digits import check_digits
from policybounds.compiler.sample.far_ends import Ranges, far_ranges
from policybounds.compiler.sample.features import Features
from policybounds.compiler.sample.slots import Slots
from policybounds.compiler.scales import fineness
from policybounds.compiler.types.sides import HasNoOrders
from policybounds.data import Sample
from policybounds.errors import DataError, PolicyBoundsError
from policybounds.language.expressions import Variable, refuses_deep_nesting
from policybounds.language.model import Model
from policybounds.language.moments import Independence
from policybounds.numerics import LAST_DIGITS


class Compiler:
    """It learns nothing from compiling, so a program never depends on what was compiled before it.

    Parameters
    ----------
    opened : wider ranges for some continuous variables, in place of the declared ones.

    Attributes
    ----------
    parameters, policies : the layouts of θ and γ.
    domain : all of Θ, within any restrictions on the parameters that move thresholds.
    cells, first_plan : the cells before any comparison has split them, and the plan on those.
    far_ranges : the declared ranges that reach far beyond the data.
    refusal : why there is no program, where a law is given a continuous column. A likelihood may still serve.
    """

    @refuses_deep_nesting()
    def __init__(self, model: Model, sample: Sample, opened: Ranges | None = None) -> None:
        self.model, self.sample, self.opened = prepared(model), sample, opened or {}
        self.moments = self.model.section("moment")
        self.features = Features(self.model, sample)
        check_digits(self.model, self.features)
        discrete, self.refusal = _grouping_keys(self.model, self.features)
        self.far_ranges = {} if opened else far_ranges(self.model, self.features)
        self.cells = cells = first_cells(self.model, self.features, discrete)

        stated = inspection.expressions_of(self.model)
        every_node = inspection.nodes(stated, into_data=False)
        self.parameters = Slots(self.model.of_role("parameter"), every_node, cells)
        self.policies = Slots(self.model.of_role("policy"), every_node, cells)
        self.domain = Domain(*self.parameters.box_with(self.model.fixed))
        self.compared = inspection.threshold_parameters(stated)
        ranges = [v.bounds or v.values for v in self.parameters.variables if v.kind == "number"]
        beyond = [part for s in self.model.statements if s.section != "support" for part in s.expressions()]
        beyond += [column for column, _place in inspection.groupings(self.model)]
        free = {self.parameters.owner[slot] for slot in np.flatnonzero(self.domain.free)}
        self.source = Source(
            model=self.model,
            features=self.features,
            parameters=self.parameters,
            policies=self.policies,
            opened=self.opened,
            far_ranges=self.far_ranges,
            compared=self.compared,
            cut_by_theta=inspection.latents_cut_by(self.model, free) if free & self.compared else frozenset(),
            beyond_support=tuple(node for node in inspection.nodes(beyond, into_data=False) if node.is_data),
            fineness=min((fineness(np.array(ends, dtype=float)) for ends in ranges), default=1.0),
        )
        plan = Plan(
            cells=cells,
            uncut_cells=cells,
            discrete=discrete,
            boxed=frozenset(variable for variable in self.parameters.variables if variable.values),
            pinned_latents=frozenset(inspection.pinned_latents(self.model)),
        )
        self.first_plan = _pinned_between_limits(self.source, plan, self.domain)
        if self.refusal is None:
            self.domain = restricted_domain(self.source, self.first_plan, self.domain)
        self._last: tuple[Plan, Request, Program] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_last": None}

    def query(self, policy: np.ndarray) -> Query:
        """The objective under one policy."""
        return Query(self.model.target, (policy, policy), self.model.section("objective")[0].name)

    def compile(
        self,
        domain: Domain,
        queries: Sequence[Query] = (),
        plan: Plan | None = None,
        release: bool = False,
        only: Sequence[int] | None = None,
        by_pattern: bool = False,
    ) -> Program:
        """The program on a part of Θ.

        Parameters
        ----------
        plan : that of an earlier program for the same queries, to go on from.

        The other arguments are those of `Request`; with `only`, G⁻ is left out.
        """
        if self.refusal is not None:
            raise DataError(
                f"{self.refusal}\nWithout that, only bounds, the fit, a choice by them and default intervals work."
            )
        request = Request(domain, queries, release=release, only=only, with_support=only is None, by_pattern=by_pattern)
        plan = plan or self.first_plan
        if self._last is not None:
            last_plan, last_request, program = self._last
            if plan in (last_plan, program.plan) and last_request.is_same(request):
                return program
        program = compile_program(self.source, plan, request)
        self._last = plan, request, program
        return program

    def compile_by_order(self, domain: Domain, queries: Sequence[Query], plan: Plan) -> Program | None:
        """One program for all orders of the thresholds in a part of Θ, if the model has such."""
        moving = domain.free & self.parameters.mask(self.compared)
        if plan.boxed or not moving.any() or not latents_by_order(self.model, plan):
            return None
        try:
            return compile_program(self.source, plan, Request(domain, queries, by_order=True))
        except (HasNoOrders, PolicyBoundsError):
            # A real fault of the model shows again when one part of Θ is compiled.
            return None

    def check_explained(self, program: Program) -> None:
        """Raise for rows that no latent value explains."""
        if program.unexplained:
            self._refuse_rows(program)

    def _refuse_rows(self, program: Program) -> NoReturn:
        features, name = self.features, next(iter(program.unexplained.values()))
        bad = np.isin(program.cells.of_row, [cell for cell, cause in program.unexplained.items() if cause == name])
        bodies = [statement.body for statement in self.model.section("support") if statement.name == name]
        used = [v for v in self.model.variables.values() if any(v in body.variables for body in bodies)]
        observed = [self.model[variable.name] for variable in used if variable.role == "observed"]
        seen = ", ".join(
            f"{node} is {features.show(node, features[node][bad][:1].astype(float))[0]}" for node in observed
        )
        declared = "; ".join(
            f"{v.name} takes values {list(v.values)}" if v.values else f"{v.name} has bounds {v.bounds}"
            for v in used
            if v.role == "latent"
        )
        detail = f"{seen} in the first" if seen else "it cannot hold"
        remedy = (
            f", but {declared}. Widen values= or bounds=, or recode the data."
            if declared
            else ". Recode or drop these rows."
        )
        features.fail(bad, f'ha{"ve" if bad.sum() > 1 else "s"} no latent value under "{name}":\n{detail}{remedy}')


def _pinned_between_limits(source: Source, plan: Plan, domain: Domain) -> Plan:
    """`low <= u` and `u <= high` pin u where the data have low == high, just as an equality would."""
    limited = inspection.weakly_limited_latents(source.model) - plan.pinned_latents
    if not limited:
        return plan

    def pinning(latents: set[Variable]) -> Plan:
        return replace(plan, pinned_latents=plan.pinned_latents | latents)

    def explained(latents: set[Variable]) -> float:
        program = compile_program(source, pinning(latents), Request(domain, only=()))
        return float(np.delete(program.cells.shares, list(program.unexplained)).sum())

    most = explained(limited) - LAST_DIGITS
    if most <= explained(set()):
        return plan
    for latent in sorted(limited, key=lambda variable: variable.name):
        if explained(limited - {latent}) >= most:
            limited = limited - {latent}
    return pinning(limited)


def _grouping_keys(model: Model, features: Features) -> tuple[frozenset[bytes], str | None]:
    """Those of the columns whose levels get a moment or a value each; and the complaint, if a law's is continuous."""
    with_laws = {f'"{s.name}"' for s in model.statements if isinstance(s.body, Independence) and s.body.law}
    is_continuous, refusal = dict[bytes, bool](), None
    for column, place in inspection.groupings(model):
        if column.key not in is_continuous:
            is_continuous[column.key] = has_many_values(features, column) and looks_continuous(features, column)
        if is_continuous[column.key]:
            refusal = (
                f"{column} is continuous, so {place} would treat nearly every row as a level of its own. "
                f"Group it first, as in pb.bins({column}, 5)."
            )
            if place not in with_laws:
                raise DataError(refusal)
    return frozenset(is_continuous), refusal
