"""The compiler: a model and a sample, to a program for any part of the parameter space.

The chain is: features → cells → a table cut by G⁻, the moments, G* and φ → atoms → columns → rows and payoffs.
"""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.atoms import AtomBuilder
from policybounds.compiler.columns import Columns
from policybounds.compiler.evaluation.affine import FREE, TINY, Value
from policybounds.compiler.evaluation.counterfactuals import Option, Outcomes
from policybounds.compiler.evaluation.evaluator import Evaluator
from policybounds.compiler.evaluation.splines import shape_polynomials
from policybounds.compiler.evaluation.table import Table
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.geometry.regions import Space
from policybounds.compiler.geometry.symbols import NotAffine, Symbols
from policybounds.compiler.moments import Comparison, MomentRows, event_cells
from policybounds.compiler.program import Payoff, Program, Query
from policybounds.compiler.rewriting import prepared
from policybounds.compiler.sample.cells import Cells, has_many_values, looks_continuous
from policybounds.compiler.sample.digits import check_digits
from policybounds.compiler.sample.far_ends import Ranges, far_ranges
from policybounds.compiler.sample.features import Features
from policybounds.compiler.sample.slots import Slots
from policybounds.compiler.scales import fineness
from policybounds.data import Sample
from policybounds.errors import DataError
from policybounds.language.curves import Shape
from policybounds.language.expressions import Variable, conjuncts, refuses_deep_nesting
from policybounds.language.model import Model
from policybounds.language.moments import Independence, Moment

_ROWS_A_CELL, _MANY_CELLS = 20, 2000


class Compiler:
    """Compiles one model on one sample. It learns, as it goes, which symbols the model does not use affinely.

    Parameters
    ----------
    opened : wider ranges for some continuous variables, in place of the declared ones.

    Attributes
    ----------
    parameters, policies : the layouts of θ and γ.
    domain : all of Θ.
    far_ranges : the declared ranges that reach far beyond the data.
    boxed : the parameters that are read as intervals, to be branched on by halving.
    opaque : the uses of `pb.apply` whose function could not take intervals.
    """

    @refuses_deep_nesting()
    def __init__(self, model: Model, sample: Sample, opened: Ranges | None = None) -> None:
        self.model, self.sample, self.opened = prepared(model), sample, opened or {}
        self.moments = self.model.section("moment")
        self.features = features = Features(self.model, sample)
        check_digits(self.model, features)
        self._discrete: set[bytes] = set()
        for column, place in inspection.groupings(self.model):
            if (
                column.key not in self._discrete
                and has_many_values(features, column)
                and looks_continuous(features, column)
            ):
                raise DataError(
                    f"{column} is continuous, so {place} would treat nearly every row as a level of its own. "
                    f"Group it first, as in pb.bins({column}, 5)."
                )
            self._discrete.add(column.key)
        self.far_ranges = {} if opened else far_ranges(self.model, features)
        self.cells = self._cells()
        self.opaque: set[str] = set()
        self._memory: dict[object, object] = {}

        stated = inspection.expressions_of(self.model)
        every_node = inspection.nodes(stated, into_data=False)
        self.parameters = Slots(self.model.of_role("parameter"), every_node, self.cells)
        self.policies = Slots(self.model.of_role("policy"), every_node, self.cells)
        self.domain = Domain(*self.parameters.box())
        ranges = [v.bounds or v.values for v in self.parameters.variables if v.kind == "number"]
        self._fineness = min((fineness(np.array(ends, dtype=float)) for ends in ranges), default=1.0)
        self.boxed = {variable for variable in self.parameters.variables if variable.values}
        self.compared = inspection.threshold_parameters(stated)
        self.pinned_latents = inspection.pinned_latents(self.model)
        beyond = [part for s in self.model.statements if s.section != "support" for part in s.expressions()]
        beyond += [column for column, _ in inspection.groupings(self.model)]
        self._beyond_support = [node for node in inspection.nodes(beyond, into_data=False) if node.is_data]
        self._pin_between_limits()

    def query(self, policy: np.ndarray) -> Query:
        """The objective under one policy."""
        return Query(self.model.target, (policy, policy), self.model.section("objective")[0].name)

    @refuses_deep_nesting()
    def compile(
        self,
        domain: Domain,
        queries: Sequence[Query] = (),
        release: bool = False,
        only: Sequence[int] | None = None,
        with_support: bool = False,
        by_pattern: bool = False,
    ) -> Program:
        """The program on a part of Θ.

        Parameters
        ----------
        release : add atoms that G⁻ does not bind.
        only : compile just these moment statements, and G⁻ only `with_support`.
        by_pattern : where types are many, state independence on `Moments.types` instead of on each one.
        """
        compared = self.compared
        if only is not None and not with_support:
            compared = inspection.threshold_parameters(part for k in only for part in self.moments[k].expressions())
        while True:
            moving = domain.free & self.parameters.mask(compared - self.boxed)
            symbols = Symbols(self.cells, self.parameters, domain, moving, self._memory)
            try:
                with np.errstate(all="ignore"):
                    program = self._compile(symbols, queries, release, only, with_support or only is None, by_pattern)
            except NotAffine as lesson:
                self.boxed |= lesson.parameters
                if lesson.features:
                    self._discrete |= lesson.features
                    self.cells = self._cells()
                continue
            if program is not None:
                return program
            self.cells = self.cells.split(*map(np.concatenate, zip(*symbols.cell_splits, strict=True)))

    def check_explained(self, program: Program) -> None:
        """Raise for rows that no latent value explains."""
        if program.unexplained:
            self._refuse_rows(program)

    def _pin_between_limits(self) -> None:
        """`low <= u` and `u <= high` pin u where the data have low == high, just as an equality would."""
        if not (limited := inspection.weakly_limited_latents(self.model) - self.pinned_latents):
            return
        own = self.pinned_latents

        def explained(pinned: set[Variable]) -> float:
            self.pinned_latents = own | pinned
            program = self.compile(self.domain, only=(), with_support=True)
            return float(np.delete(program.cells.shares, list(program.unexplained)).sum())

        if (most := explained(limited)) > explained(set()) + 1e-14:
            for latent in sorted(limited, key=lambda variable: variable.name):
                limited = limited - {latent} if explained(limited - {latent}) >= most - 1e-14 else limited
            self.pinned_latents = own | limited

    def _cells(self) -> Cells:
        features = self.features
        continuous = [f for f in features.all if f.key not in self._discrete and has_many_values(features, f)]
        cells = Cells(features, continuous)
        # Merging gains nothing where the discrete features already tell most rows apart.
        is_futile = continuous and len(cells) > _MANY_CELLS and features.rows < _ROWS_A_CELL * len(cells)
        is_needed = any(isinstance(statement.body, Independence) for statement in self.moments)
        return Cells(features, []) if is_futile and not is_needed else cells

    def _compile(
        self,
        symbols: Symbols,
        queries: Sequence[Query],
        release: bool,
        only: Sequence[int] | None,
        with_support: bool,
        by_pattern: bool,
    ) -> Program | None:
        """The program, or None if cells must be split first."""
        latents = [latent for latent in self.model.of_role("latent") if latent.bounds]
        table = Table(Space(latents, self.pinned_latents, symbols, self.opened), release)
        evaluator = Evaluator(table, self.boxed, self.policies)
        unexplained = self._apply_support(evaluator) if with_support else {}
        statements = {k: self.moments[k] for k in (range(len(self.moments)) if only is None else only)}
        comparisons = {
            k: Comparison.evaluate(s, evaluator) for k, s in statements.items() if isinstance(s.body, Moment)
        }
        shapes = []
        for statement in statements.values():
            if isinstance(statement.body, Shape):
                table.statement = statement.name
                shapes += shape_polynomials(statement.body, evaluator)
        factual = table.regions.take(np.arange(len(table)))
        # The factual world's open signs come first, since settling them prunes the search for every policy.
        asked_before = symbols.branching_hyperplane
        outcomes = [
            Outcomes(evaluator, self.model.section("counterfactual support"), query).options() for query in queries
        ]
        asked_by_policy, symbols.branching_hyperplane = symbols.branching_hyperplane, asked_before

        values = [value for comparison in comparisons.values() for _, value in comparison.terms]
        needed: dict[int, np.ndarray] = {}
        for affine in (end for value in [*values, *(o.value for found in outcomes for o in found[0])] for end in value):
            for symbol, slope in affine.slopes.items():
                if symbol.kind == "latent" and (used := table.full(slope) != 0).any():
                    needed[symbol.number] = used | needed.get(symbol.number, False)
        linking = [statement for statement in statements.values() if isinstance(statement.body, Independence)]
        by_value = set(needed)
        evaluated = partial(_evaluated, table, values, outcomes)
        atoms = AtomBuilder(evaluator, linking, by_value, factual, evaluated, by_pattern).run()
        symbols.branching_hyperplane = symbols.branching_hyperplane or asked_by_policy
        for partition in atoms.partitions:
            if by_value & set(table.space.component(partition.latents[0])):
                needed.update(dict.fromkeys(partition.latents, np.array(True)))
        table.statement = next((s.name for s in statements.values() if "latent" in s.roles), table.statement)
        columns = Columns(table, atoms, needed)
        if symbols.cell_splits:
            return None

        rows = MomentRows(evaluator, columns)
        for index, statement in statements.items():
            if index in comparisons:
                rows.add_comparison(index, statement, comparisons[index])
            elif isinstance(statement.body, Independence):
                (rows.add_law if statement.body.law else rows.add_independence)(index, statement)
        payoffs = tuple(self._payoff(columns, query, *found) for query, found in zip(queries, outcomes, strict=True))
        self.opaque |= evaluator.opaque
        weakened = atoms.weakened | rows.weakened
        if any((payoff.possible.sum(axis=0) > 1).any() for payoff in payoffs):
            weakened |= rows.laws_by_value
        if symbols.branching_hyperplane is None and not evaluator.boxed_reads.any():
            weakened |= {
                statements[k].name for k, found in comparisons.items() if not all(v.is_exact for _, v in found.terms)
            }
            weakened |= {
                query.name for query, payoff in zip(queries, payoffs, strict=True) if payoff.low is not payoff.high
            }
        coarse = self.cells.levels([f for f in self._beyond_support if f.key not in self.cells.position])[0]
        finenesses = [rows.fineness, self._fineness, symbols.domain.fineness]
        finenesses += [_fineness_of(payoff, columns) for payoff in payoffs]
        finenesses += [
            self.far_ranges[latents[k]].fineness for k in columns.coordinates if latents[k] in self.far_ranges
        ]
        moments = rows.result()
        if shapes:
            # A shape ties together parameters whose offset shows only in the constants of separate rows.
            constants = [moments.low, moments.high, moments.entries.values[:, 0]]
            constants += [shape.coefficients[:, 0] for shape in shapes]
            finenesses.append(fineness(np.abs(np.concatenate(constants))))
        return Program(
            self.cells,
            symbols.domain,
            columns,
            moments,
            payoffs,
            tuple(shapes),
            coarse,
            unexplained,
            symbols.branching_hyperplane,
            np.flatnonzero(evaluator.boxed_reads),
            tuple(sorted(atoms.binned)),
            tuple(sorted(weakened)),
            min(finenesses),
        )

    def _apply_support(self, evaluator: Evaluator) -> dict[int, str]:
        """Keep the rows that G⁻ may allow. Returns the cells left without any."""
        table, unexplained = evaluator.table, dict[int, str]()
        alive = np.ones(len(self.cells), dtype=bool)
        for statement in self.model.section("support"):
            table.statement = statement.name
            for condition in conjuncts(statement.body):
                holds = evaluator.truth(condition, ~table.released if table.released.any() else None)
                evaluator.keep(np.flatnonzero(table.full(holds.may) | table.released))
                left = np.bincount(table.cell[~table.released], minlength=len(alive)) > 0
                unexplained.update(dict.fromkeys(np.flatnonzero(alive & ~left).tolist(), statement.name))
                alive = left
        return unexplained

    def _payoff(
        self, columns: Columns, query: Query, options: list[Option], empty: np.ndarray, doubtful: np.ndarray
    ) -> Payoff:
        columns.table.statement, where = query.name, query.term.where

        def stacked(arrays: Sequence[np.ndarray], kind: type = bool) -> np.ndarray:
            return np.array([columns.of_rows(array) for array in arrays], dtype=kind).reshape(len(arrays), len(columns))

        options = options or [Option.nothing()]
        possible = stacked([option.allowed.may for option in options])
        low = columns.realise([option.value.low for option in options], possible, False)
        is_exact = all(option.value.is_exact for option in options) and columns.table.symbols.is_settled
        high = low if is_exact else columns.realise([option.value.high for option in options], possible, True)
        outcomes: dict[Variable, np.ndarray] = {
            variable: stacked([option.outcomes[variable].low.constant for option in options], float)
            for variable in options[0].outcomes
            if not any(option.outcomes[variable].symbols - {FREE, TINY} for option in options)
        }
        return Payoff(
            low[0],
            high[0],
            low[1],
            high[1],
            possible,
            stacked([option.allowed.sure for option in options]),
            None if where is None or where.is_data else stacked([option.counted for option in options]),
            event_cells(self.cells, where, query.name) if where is not None and where.is_data else None,
            columns.of_rows(empty),
            columns.of_rows(doubtful),
            outcomes,
        )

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


def _evaluated(
    table: Table, values: Sequence[Value], outcomes: Sequence[tuple[list[Option], np.ndarray, np.ndarray]]
) -> list[np.ndarray]:
    """Every array by row in the moments' values and the queries' options."""
    arrays, values = [], list(values)
    for options, empty, doubtful in outcomes:
        arrays += [empty, doubtful]
        for option in options:
            arrays += [*option.allowed, option.counted]
            values += [option.value, *option.outcomes.values()]
    for affine in (end for value in values for end in value):
        arrays += [affine.constant, *affine.slopes.values()]
        arrays += [table.slots(symbol) for symbol in affine.slopes if symbol.kind == "parameter"]
    return arrays


def _fineness_of(payoff: Payoff, columns: Columns) -> float:
    is_paid = payoff.possible if payoff.counted is None else payoff.possible & payoff.counted
    return fineness(np.concatenate(columns.extremes(payoff.low, is_paid)))
