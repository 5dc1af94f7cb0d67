"""What can be read off a model without data."""

from collections.abc import Iterable, Iterator

from policybounds.data import Need
from policybounds.language.expressions import Expression, Variable, operation
from policybounds.language.model import Model, Statement
from policybounds.language.moments import Independence, Moment, Term
from policybounds.language.operators import COMPARISONS, CONDITIONS, KINKS

_TAKES_LABELS = {"variable", "apply", "estimated"}


def expressions_of(model: Model) -> list[Expression]:
    """Every expression that the model states, and the `by=` columns of the variables that it uses."""
    stated = [expression for statement in model.statements for expression in statement.expressions()]
    declared = [variable for variable in model.variables.values() if variable.role in ("parameter", "policy")]
    return [*stated, *(column for variable in declared for column in (*variable.by, *variable.knots))]


def terms_of(statement: Statement) -> tuple[Term, ...]:
    body = statement.body
    return (body,) if isinstance(body, Term) else body.mean.terms if isinstance(body, Moment) else ()


def conditions_of(statement: Statement) -> tuple[tuple[Expression, ...], tuple[Expression, ...]]:
    """All that a statement conditions on, and what all of its means do."""
    body = statement.body
    if isinstance(body, Independence):
        return (*body.given, *body.of), body.of if body.law else body.given
    terms = terms_of(statement)
    columns = {column.key: column for term in terms for column in term.expressions()[1:]}
    shared = [key for key in columns if all(key in {column.key for column in term.given} for term in terms)]
    return tuple(columns.values()), tuple(columns[key] for key in shared)


def supports_with_latents(model: Model) -> list[Expression]:
    """The conditions of G⁻ that tie columns to latents."""
    return [statement.body for statement in model.section("support") if "latent" in statement.roles]


def groupings(model: Model) -> Iterator[tuple[Expression, str]]:
    """The columns whose levels get a moment or a value each, with the place that asks for it."""
    for variable in model.variables.values():
        yield from ((column, f"by= of {variable.name}") for column in variable.by)
        yield from ((column, f"knots= of {variable.name}") for column in variable.knots if column.is_data)
    for statement in model.statements:
        columns = [column for term in terms_of(statement) for column in term.given]
        if isinstance(statement.body, Independence):
            columns += [*statement.body.of, *statement.body.given]
        yield from ((column, f'"{statement.name}"') for column in columns)


def unlinked_columns(model: Model) -> list[Expression]:
    """The columns whose levels no moment and no parameter links."""
    scopes = [variable.by for variable in model.of_role("parameter")]
    for statement in model.section("moment"):
        scopes += [term.given for term in terms_of(statement)]
        if isinstance(statement.body, Independence):
            scopes.append(statement.body.of if statement.body.law else statement.body.given)
    keys = [{column.key for column in scope} for scope in scopes]
    return [column for column in held_columns(model) if all(column.key in own for own in keys)]


def held_columns(model: Model) -> list[Expression]:
    """The columns and observed events that some statement conditions on, or that a variable has levels of."""
    terms = [term for statement in model.section("moment") for term in terms_of(statement)]
    columns = [column for column, _place in groupings(model)]
    columns += [term.where for term in terms if term.where is not None]
    return list({column.key: column for column in columns}.values())


def numeric_operands(model: Model) -> Iterator[Expression]:
    """The subexpressions that must be numbers."""
    for statement in model.statements:
        if isinstance(statement.body, Expression):
            yield statement.body
        for term in terms_of(statement):
            yield from (term.integrand, *(() if term.where is None else (term.where,)))
    for node in nodes(expressions_of(model)):
        if node.op in ("where", "select", "eq"):
            yield from node.args[:1] if node.op == "where" else ()
            for group in alike_operands(node):
                yield from group if any(arg.kind == "number" for arg in group) else ()
        elif node.op == "spline":
            yield node.args[0]
        elif node.op not in _TAKES_LABELS:
            yield from node.args


def alike_operands(node: Expression) -> list[tuple[Expression, ...]]:
    """Groups of a node's operands that must be all labels or all numbers."""
    if node.op == "select":
        half = 1 + len(node.args) // 2
        return [node.args[:half], node.args[half:]]
    if node.op == "variable":
        return list(zip(node.args, node.payload.by, strict=True))
    return [node.args] if node.op == "eq" else [node.args[1:]] if node.op == "where" else []


def needs(model: Model) -> dict[str, Need]:
    """The columns that the model uses, and which of them must hold numbers."""
    numeric = {node.payload for node in numeric_operands(model) if node.op == "variable"}
    used = frozenset().union(*(expression.variables for expression in expressions_of(model)))
    conditions = frozenset().union(*(v.only_where.variables for v in used if v.only_where is not None))
    columns = (variable for variable in model.of_role("observed") if variable in used | conditions)
    return {v.name: Need(numeric=v in numeric, allow_missing=v.only_where is not None) for v in columns}


def nodes(expressions: Iterable[Expression], into_data: bool = True) -> list[Expression]:
    return list({node.key: node for expression in expressions for node in expression.walk(into_data)}.values())


def read_outside_levels(expressions: Iterable[Expression]) -> set[Variable]:
    """The variables that some expressions use other than in the `by=` of a parameter or a policy."""
    variables = set()
    for expression in expressions:
        if expression.op == "variable":
            variables.add(expression.payload)
        else:
            variables |= read_outside_levels(expression.args)
    return variables


def threshold_parameters(expressions: Iterable[Expression]) -> frozenset[Variable]:
    """The parameters that stand under a comparison, where they may move a threshold."""
    compared = (node.variables for node in nodes(expressions, into_data=False) if node.op in KINKS)
    return frozenset(variable for variables in compared for variable in variables if variable.role == "parameter")


def latents_cut_by(model: Model, parameters: set[Variable]) -> frozenset[Variable]:
    """The continuous latents whose thresholds some parameters may move. Pinning one to the data makes no threshold."""
    continuous, found = {latent for latent in model.of_role("latent") if latent.bounds}, set[Variable]()
    for statement in model.statements:
        for node in nodes(statement.expressions(), into_data=False):
            own = node.variables & continuous
            only_pins = statement.section == "support" and node.op == "eq" and len(own) == 1
            if node.op in KINKS and node.variables & parameters and not only_pins:
                # A counterfactual may stand for any of them.
                found |= continuous if any(v.role == "counterfactual" and v.bounds for v in node.variables) else own
    return frozenset(found)


def pinned_latents(model: Model) -> set[Variable]:
    """The continuous latents that an equality in the support pins, and that may therefore have point masses."""
    support = nodes((statement.body for statement in model.section("support")), into_data=False)
    pinned = {variable for node in support if node.op == "eq" for arg in node.args for variable in by_value(arg)}
    return {v for v in model.of_role("latent") if v.bounds and (v in pinned or v.bounds[0] == v.bounds[1])}


def weakly_limited_latents(model: Model) -> set[Variable]:
    """The continuous latents without a law that the support itself holds to some `<=`, perhaps under a condition."""
    limits = [limit for own in model.section("support") for limit in limits_in(own.body) if limit.op == "le"]
    laws = [s.body for s in model.section("moment") if isinstance(s.body, Independence) and s.body.law]
    limited = {v for limit in limits for arg in limit.args for v in by_value(arg) if v.role == "latent" and v.bounds}
    return limited - {latent for law in laws for latent in law.variables}


def limits_in(condition: Expression, is_negated: bool = False) -> list[Expression]:
    """The comparisons that help a condition to hold, with those under a negation turned round."""
    if condition.op == "not":
        return limits_in(condition.args[0], not is_negated)
    if condition.op in ("and", "or", "where", "select"):
        parts = condition.args if condition.op in ("and", "or") else alike_operands(condition)[-1]
        return [limit for part in parts for limit in limits_in(part, is_negated)]
    if condition.op not in COMPARISONS or (is_negated and condition.op == "eq"):
        return []
    if is_negated:
        return [operation("lt" if condition.op == "le" else "le", *reversed(condition.args))]
    return [condition]


def by_value(node: Expression) -> set[Variable]:
    """The variables that enter an expression outside of any condition."""
    found, seen, stack = set(), set(), [node]
    while stack:
        node = stack.pop()
        if node.op == "variable":
            found.add(node.payload)
        elif node.op not in CONDITIONS and node.key not in seen:
            seen.add(node.key)
            stack.extend(node.args)
    return found
