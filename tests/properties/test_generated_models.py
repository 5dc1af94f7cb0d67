"""Generated models keep their truth, and the checks that say so can fail. The long run is in benchmarks/."""

import ast
from dataclasses import replace
from math import inf
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy import stats

import generator
import policybounds as pb
from generator import (
    assumptions,
    check,
    distributions,
    generate,
    laws,
    objectives,
    outcomes,
    population,
    quantities,
    selection,
)
from generator.checks import Answer, Comparison
from generator.reference import Reference, reference
from generator.samples import check_samples
from generator.units import Unit

# Each of these showed a kind of fault that the first seeds miss.
TELLING_SEEDS = [811, 1031, 1064, 2104, 2108, 3392, 5458, 5608, 8717, 10120, 11367, 14140, 26436, 26904, 34044, 53912]
TELLING_SEEDS += [64743, 65536, 79559, 86166, 89416, 96308]
QUICK_SEEDS = [*range(90), *TELLING_SEEDS]
SAMPLED_SEEDS = [10, 45, 51, 109, 129, 146, 224, 240, 246, 390, 408, 426, 484, 599, 60095, 90162, 90164, 90398, 90452]
SAMPLED_SEEDS += [91420, 91438, 92815]
SEEDS_FOR_FEATURES = range(1000)
EXACT = Reference(truth=(0.5, 0.5), lp=(0.25, 0.75), inexact_because=())


@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_a_generated_model_has_no_fault(seed):
    report = check(generate(seed))
    assert not report.faults, f"see python -m benchmarks.generated_models --show {seed}"
    assert report.refusal is None


@pytest.mark.parametrize("seed", SAMPLED_SEEDS)
def test_samples_from_a_generated_population_have_no_fault(seed):
    report = check_samples(generate(seed))
    assert not report.faults
    assert report.is_near is not False
    assert report.statuses


def test_the_lp_is_exact_for_most_cases():
    cases = map(generate, QUICK_SEEDS[:30])
    references = [reference(case, case.objective, case.objective_where, case.policies[0]) for case in cases]
    assert sum(expected.is_exact for expected in references) > 2 / 3 * len(references)


def test_every_feature_turns_up():
    tables = [
        assumptions.ASSUMPTIONS,
        distributions.DISTRIBUTIONS,
        objectives.OBJECTIVES,
        outcomes.OBSERVATIONS,
        quantities.AMOUNTS,
        quantities.CONDITIONS,
        selection.LAW_ARGUMENTS,
        selection.RULES,
        selection.THRESHOLDS,
    ]
    expected = {feature.__name__.replace("_", " ") for table in tables for feature in table}
    expected |= {f"{name} law" for name in laws.LAWS}
    expected |= {f"{kind} outcomes" for kind in population.OUTCOME_KINDS}
    expected |= {f"{size} range of a {role}" for size in ("wide", "infinite") for role in ("latent", "parameter")}
    expected |= {"offset", "tiny unit", "huge unit", "rare cell", "counts", "weights", "text labels", "repeated rows"}
    expected |= {"observed where", "latent where", "parameter with by", "policy with by", "conditional independence"}
    expected |= {"ties between compared latents", "independence of one of two compared latents"}
    seen = {feature for seed in SEEDS_FOR_FEATURES for feature in generate(seed).features}
    assert not expected - seen


def faults_of(bounds, attained=None, status="sharp", expected=EXACT, unit=None):
    unit = unit or Unit()
    answer = Answer(
        call="bounds",
        bounds=tuple(map(unit.declared, bounds)),
        attained=tuple(map(unit.declared, attained or bounds)),
        status=status,
    )
    return [fault.removeprefix("bounds: ") for fault in Comparison(answer, expected, unit).faults()]


@pytest.mark.parametrize("unit", [Unit(), Unit(offset=1e9), Unit(scale=2.0**-30), Unit(offset=-1e9, scale=2.0**30)])
def test_doctored_results_are_caught_in_any_unit(unit):
    assert faults_of((0.25, 0.75), unit=unit) == []
    assert faults_of((0, 1), attained=(0.3, 0.6), status="outer", unit=unit) == []
    assert faults_of((0.5001, 0.75), unit=unit) == ["the truth is outside the bounds"]
    assert faults_of((0.25, 0.7499), unit=unit) == ["a state of the LP is outside the bounds"]
    assert faults_of((0.2499, 0.75), unit=unit) == ["sharp, but wider than the exact LP"]
    assert faults_of((0.25, 0.75), attained=(0.25, 0.7499), unit=unit) == ["sharp, but not attained"]
    assert faults_of((0, 1), attained=(0.2499, 0.5), status="outer", unit=unit) == ["attained is outside the exact LP"]
    assert faults_of((0, 1), status="relaxed", unit=unit) == ["a true population is relaxed"]


def test_a_wide_end_does_not_loosen_the_other():
    wide = replace(EXACT, lp=(0.25, 1e12))
    assert faults_of((0.2501, 1e12), expected=wide) == ["a state of the LP is outside the bounds"]
    assert faults_of((0.25, inf), expected=wide) == ["sharp, but wider than the exact LP"]


def test_an_inner_lp_only_has_to_be_contained():
    inner = replace(EXACT, inexact_because=("a coarse grid",))
    assert faults_of((0, 1), expected=inner) == []
    assert faults_of((0.3, 1), expected=inner) == ["a state of the LP is outside the bounds"]
    assert faults_of((0, 1), attained=(0, 2), status="outer", expected=inner) == ["attained is outside the bounds"]


@pytest.mark.parametrize(
    ("shift", "fault"),
    [(-1e-3, "bounds: a state of the LP is outside the bounds"), (1e-3, "bounds: sharp, but wider than the exact LP")],
)
def test_a_doctored_package_is_caught(monkeypatch, shift, fault):
    case = next(case for case in map(generate, SEEDS_FOR_FEATURES) if is_simple(case))
    honest = pb.Problem.bounds

    def doctored(problem, *arguments, **options):
        result = honest(problem, *arguments, **options)
        ends = (result.lower - shift, result.upper + shift)
        return SimpleNamespace(lower=ends[0], upper=ends[1], attained=ends, status="sharp")

    monkeypatch.setattr("policybounds.Problem.bounds", doctored)
    assert check(case).faults == [fault]


def is_simple(case):
    """Whether a case is in plain units, and has an exact LP with the truth well inside."""
    if any(unit != Unit() for unit in case.units_by_name.values()) or case.outcome_kind != "finite":
        return False
    expected = reference(case, case.objective, where=case.objective_where, policy=case.policies[0])
    return expected.is_exact and expected.lp[0] + 0.01 < expected.truth[0] <= expected.truth[1] < expected.lp[1] - 0.01


def test_a_crash_is_a_fault(monkeypatch):
    monkeypatch.setattr("policybounds.Problem.bounds", lambda *arguments, **options: 1 / 0)
    assert check(generate(0)).faults == ["ZeroDivisionError: division by zero"]


@pytest.mark.parametrize(("name", "spread"), [("normal", 2**0.5), ("correlated normal", 1)])
def test_regions_have_the_laws_probabilities_and_means(name, spread):
    regions = laws.regions(laws.LAWS[name], 2)
    difference = regions.means[:, 0] - regions.means[:, 1]
    assert regions.probabilities @ (difference <= 1) == pytest.approx(stats.norm.cdf(1 / spread), abs=1e-13)
    assert regions.probabilities @ abs(difference) == pytest.approx(stats.halfnorm.mean(scale=spread), abs=1e-13)


def test_the_generator_uses_only_the_public_package():
    for path in Path(generator.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "policybounds." not in ast.unparse(node), path.name
