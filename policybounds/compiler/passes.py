"""From a source, a plan and a request to a program. Nothing that is passed in is changed, but for the source's memory.

The passes are: cells → a table cut by G⁻, the moments, G* and φ → atoms → columns → moment rows and payoffs.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.atoms import AtomBuilder, Atoms
from policybounds.compiler.columns import Columns
from policybounds.compiler.evaluation.affine import Value
from policybounds.compiler.evaluation.counterfactuals import Options, Outcomes
from policybounds.compiler.evaluation.evaluator import Evaluator
from policybounds.compiler.evaluation.splines import Polynomial, implied_ends, shape_polynomials
from policybounds.compiler.evaluation.table import Table
from policybounds.compiler.geometry.regions import Regions, Space
from policybounds.compiler.geometry.symbols import NotAffine, Symbols
from policybounds.compiler.moments import Comparison, MomentRows
from policybounds.compiler.payoffs import payoff_fineness, payoff_of
from policybounds.compiler.plan import Plan, Request, Source
from policybounds.compiler.program import Moments, Payoff, Program
from policybounds.compiler.scales import fineness
from policybounds.compiler.types.orders import Orders
from policybounds.compiler.types.patterns import patterns_by_order
from policybounds.compiler.types.sides import HasNoOrders
from policybounds.language.curves import Shape
from policybounds.language.expressions import Variable, conjuncts, refuses_deep_nesting
from policybounds.language.model import Model, Statement
from policybounds.language.moments import Independence, Moment
from policybounds.runtime import check_time, timed

# A forecast follows so many cells, of at least so many.
_FORECAST_CELLS, _FEWEST_TO_FORECAST = 64, 1000


@dataclass(frozen=True)
class Evaluated:
    """Every statement, evaluated on one table. Moment statements are by their place among the model's."""

    evaluator: Evaluator
    statements: dict[int, Statement]
    unexplained: dict[int, str]
    comparisons: dict[int, Comparison]
    shapes: list[Polynomial]
    factual: Regions
    """The regions before any policy cut them."""
    outcomes: list[Options]
    """For each query."""
    asked_by_policy: tuple[np.ndarray, bool] | None
    """The first open sign that only a query met."""

    @property
    def moment_values(self) -> list[Value]:
        return [value for comparison in self.comparisons.values() for _term, value in comparison.terms]

    def arrays(self) -> list[np.ndarray]:
        """Every array by row that the program will be made from."""
        arrays, values = [], self.moment_values
        for found in self.outcomes:
            arrays += [found.empty, found.doubtful]
            for option in found.options:
                arrays += [*option.allowed, option.counted]
                values += [option.value, *option.outcomes.values()]
        for affine in (end for value in values for end in value):
            arrays += [affine.constant, *affine.slopes.values()]
            arrays += [self.evaluator.table.slots(symbol) for symbol in affine.slopes if symbol.kind == "parameter"]
        return arrays


@refuses_deep_nesting()
def compile_program(source: Source, plan: Plan, request: Request) -> Program:
    """The program's own plan is the one with which the passes got through."""
    compared = source.compared
    if request.only is not None and not request.with_support:
        moments = source.model.section("moment")
        compared = inspection.threshold_parameters(part for k in request.only for part in moments[k].expressions())
    while True:
        moving = request.domain.free & source.parameters.mask(compared - plan.boxed)
        symbols = Symbols(plan.cells, source.parameters, request.domain, moving, source.memory)
        try:
            with np.errstate(all="ignore"):
                evaluated = evaluate(source, plan, request, symbols)
                if request.by_order:
                    return assemble_by_order(source, plan, request, evaluated)
                columns = columns_of(source, evaluated, request.by_pattern)
                if not symbols.cell_splits:
                    return assemble(source, plan, request, evaluated, columns)
            plan = plan.split(symbols.cell_splits)
        except NotAffine as lesson:
            plan = plan.after(lesson, source)


def _forecast(source: Source, plan: Plan, request: Request, moving: np.ndarray) -> None:
    """Raise if a few cells show that all would pass a size limit. Each is cut without regard to the others."""
    is_moving = np.isin(np.arange(len(source.parameters)), moving)
    symbols = Symbols(plan.cells, source.parameters, request.domain, is_moving, source.memory)
    with suppress(NotAffine):
        evaluate(source, plan, request, symbols, is_a_forecast=True)


def evaluate(source: Source, plan: Plan, request: Request, symbols: Symbols, is_a_forecast: bool = False) -> Evaluated:
    """Each statement in turn cuts the table's rows, until it is affine on each. A forecast follows a few rows only."""
    model, moments = source.model, source.model.section("moment")
    latents = [latent for latent in model.of_role("latent") if latent.bounds]
    by_side = [latents.index(latent) for latent in latents_by_order(model, plan)] if request.by_order else []
    table = Table(Space(latents, plan.pinned_latents, symbols, source.opened), request.release, by_side)
    evaluator = Evaluator(table, plan.boxed, source.policies)
    if is_a_forecast:
        table.sampled_cells = np.random.default_rng(0).choice(len(plan.cells), _FORECAST_CELLS, replace=False)
        evaluator.keep(np.flatnonzero(np.isin(table.cell, table.sampled_cells)))
    elif len(plan.cells) >= _FEWEST_TO_FORECAST:
        table.forecast = partial(_forecast, source, plan, request, symbols.moving)
    unexplained = _apply_support(model, evaluator) if request.with_support else {}

    places = range(len(moments)) if request.only is None else request.only
    statements = {place: moments[place] for place in places}
    comparisons = {k: Comparison.evaluate(s, evaluator) for k, s in statements.items() if isinstance(s.body, Moment)}
    shapes = []
    for statement in statements.values():
        if isinstance(statement.body, Shape):
            table.statement = statement.name
            shapes += shape_polynomials(statement.body, evaluator)
    factual = table.regions.take(np.arange(len(table)))
    if request.queries and not request.by_order:
        linking = _linking(statements.values())
        AtomBuilder(evaluator, linking, set(), factual, list, request.by_pattern, source.cut_by_theta).forecast()

    # The factual world's open signs come first, since settling them prunes the search for every policy.
    asked_before = symbols.branching_hyperplane
    conditions = model.section("counterfactual support")
    outcomes = [Outcomes(evaluator, conditions, query).options() for query in request.queries]
    asked_by_policy, symbols.branching_hyperplane = symbols.branching_hyperplane, asked_before
    return Evaluated(
        evaluator=evaluator,
        statements=statements,
        unexplained=unexplained,
        comparisons=comparisons,
        shapes=shapes,
        factual=factual,
        outcomes=outcomes,
        asked_by_policy=asked_by_policy,
    )


def columns_of(source: Source, evaluated: Evaluated, by_pattern: bool) -> Columns:
    """The rows are joined with the latents' types into atoms, and those become their vertices and rays."""
    table, statements = evaluated.evaluator.table, evaluated.statements.values()
    needed = _needed_latents(evaluated)
    linking, by_value = _linking(statements), set(needed)
    atoms = AtomBuilder(
        evaluated.evaluator, linking, by_value, evaluated.factual, evaluated.arrays, by_pattern, source.cut_by_theta
    ).run()
    table.symbols.branching_hyperplane = table.symbols.branching_hyperplane or evaluated.asked_by_policy
    for partition in atoms.partitions:
        if by_value & set(table.space.component(partition.latents[0])):
            needed.update(dict.fromkeys(partition.latents, np.array(True)))
    table.statement = next((statement.name for statement in statements if "latent" in statement.roles), table.statement)
    return Columns(table, atoms, needed)


def assemble(source: Source, plan: Plan, request: Request, evaluated: Evaluated, columns: Columns) -> Program:
    evaluator, cells = evaluated.evaluator, plan.cells
    rows = MomentRows(evaluator, columns)
    for place, statement in evaluated.statements.items():
        if place in evaluated.comparisons:
            rows.add_comparison(place, statement, evaluated.comparisons[place])
        elif isinstance(statement.body, Independence) and statement.body.law:
            rows.add_law(place, statement)
        elif isinstance(statement.body, Independence):
            rows.add_independence(place, statement)
    pairs = zip(request.queries, evaluated.outcomes, strict=True)
    payoffs = tuple(payoff_of(query, found, columns) for query, found in timed(pairs))
    check_time()
    moments = rows.result()

    shapes = [statement.body for statement in evaluated.statements.values() if isinstance(statement.body, Shape)]
    latents = evaluator.table.space.latents
    finenesses = [rows.fineness, source.fineness, request.domain.fineness, _shape_fineness(moments, evaluated.shapes)]
    finenesses += [payoff_fineness(payoff, columns) for payoff in timed(payoffs)]
    finenesses += [
        source.far_ranges[latents[k]].fineness for k in columns.coordinates if latents[k] in source.far_ranges
    ]
    return Program(
        plan=plan,
        domain=request.domain,
        columns=columns,
        moments=moments,
        payoffs=payoffs,
        shapes=tuple(evaluated.shapes),
        ends_from_shapes=implied_ends(shapes, evaluator),
        coarse_cell=cells.levels([f for f in source.beyond_support if f.key not in cells.position])[0],
        unexplained=evaluated.unexplained,
        branching_hyperplane=evaluator.symbols.branching_hyperplane,
        open_slots=np.flatnonzero(evaluator.boxed_reads),
        binned=tuple(sorted(columns.atoms.binned)),
        weakened=tuple(sorted(_weakened(evaluated, request, columns.atoms, rows, payoffs))),
        opaque=tuple(sorted(evaluator.opaque)),
        fineness=min(finenesses),
    )


def latents_by_order(model: Model, plan: Plan) -> list[Variable]:
    """The latents of a model's one independence statement, if nothing but their sides of thresholds need matter."""
    linking = [statement.body for statement in model.section("moment") if isinstance(statement.body, Independence)]
    if len(linking) != 1 or linking[0].law or linking[0].given or linking[0].bins:
        return []
    latents = list(linking[0].variables)
    return [] if any(latent.values or latent in plan.pinned_latents for latent in latents) else latents


def assemble_by_order(source: Source, plan: Plan, request: Request, evaluated: Evaluated) -> Program:
    evaluator, table = evaluated.evaluator, evaluated.evaluator.table
    symbols, sides, needed = table.symbols, table.sides, _needed_latents(evaluated)
    is_open = not symbols.is_settled or evaluated.asked_by_policy is not None or evaluator.boxed_reads.any()
    if sides is None or is_open or needed.keys() & set(sides.latents):
        raise HasNoOrders
    orders = Orders.of(sides, symbols)
    statement = next(own for own in evaluated.statements.values() if isinstance(own.body, Independence))
    level, member = plan.cells.levels(statement.body.of)
    patterns, row, pattern = patterns_by_order(orders, sides.of_rows(), level[table.cell], len(member))
    columns = Columns(table, Atoms(row=row, patterns=patterns, pattern=pattern), needed)
    if not symbols.is_settled:
        raise HasNoOrders
    return replace(assemble(source, plan, request, evaluated, columns), orders=orders)


def _linking(statements: Iterable[Statement]) -> list[Statement]:
    return [statement for statement in statements if isinstance(statement.body, Independence)]


def _apply_support(model: Model, evaluator: Evaluator) -> dict[int, str]:
    """Keep the rows that G⁻ may allow. Returns the cells left without any."""
    table, unexplained = evaluator.table, dict[int, str]()
    alive = np.ones(len(evaluator.cells), dtype=bool)
    for statement in model.section("support"):
        table.statement = statement.name
        for condition in conjuncts(statement.body):
            holds = evaluator.truth(condition, ~table.released if table.released.any() else None)
            evaluator.keep(np.flatnonzero(table.full(holds.may) | table.released))
            left = np.bincount(table.cell[~table.released], minlength=len(alive)) > 0
            unexplained.update(dict.fromkeys(np.flatnonzero(alive & ~left).tolist(), statement.name))
            alive = left
    return unexplained


def _needed_latents(evaluated: Evaluated) -> dict[int, np.ndarray]:
    """For each continuous latent whose value matters, the rows in which it does."""
    table, needed = evaluated.evaluator.table, dict[int, np.ndarray]()
    values = evaluated.moment_values + [option.value for found in evaluated.outcomes for option in found.options]
    for affine in (end for value in values for end in value):
        for symbol, slope in affine.slopes.items():
            if symbol.kind == "latent" and (used := table.full(slope) != 0).any():
                needed[symbol.number] = used | needed.get(symbol.number, False)
    return needed


def _weakened(
    evaluated: Evaluated, request: Request, atoms: Atoms, rows: MomentRows, payoffs: tuple[Payoff, ...]
) -> set[str]:
    """The statements of which only some consequences are imposed."""
    weakened = atoms.weakened | rows.weakened
    if any((payoff.possible.sum(axis=0) > 1).any() for payoff in payoffs):
        weakened |= rows.laws_by_value
    evaluator = evaluated.evaluator
    if evaluator.symbols.branching_hyperplane is not None or evaluator.boxed_reads.any():
        return weakened
    # No branching will tighten these enclosures.
    for place, comparison in evaluated.comparisons.items():
        if not all(value.is_exact for _term, value in comparison.terms):
            weakened.add(evaluated.statements[place].name)
    pairs = zip(request.queries, payoffs, strict=True)
    return weakened | {query.name for query, payoff in pairs if payoff.low is not payoff.high}


def _shape_fineness(moments: Moments, shapes: list[Polynomial]) -> float:
    """A shape ties together parameters whose offset shows only in the constants of separate rows."""
    if not shapes:
        return 1.0
    constants = [moments.low, moments.high, moments.entries.values[:, 0]]
    constants += [shape.coefficients[:, 0] for shape in shapes]
    return fineness(np.abs(np.concatenate(constants)))
