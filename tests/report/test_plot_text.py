"""A user's names are drawn as they were typed: never as mathematics, and never left out of a legend."""

from io import StringIO
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.tables import LIPID

NAME = "_$5 to $10"


def drawn_text(ax):
    """Mathematics is written to an SVG file glyph by glyph, so it is not among these."""
    file = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return [element.text or "" for element in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def rule():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=100), "y": rng.normal(size=100), "d": ["none", NAME] * 50})
    return pb.allocation.learn(data, outcome="y", treatment="d", covariates="x", baseline=NAME)


def problem(policy="treat", labels=("yes", "no"), objective="gain", statement="random"):
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=z), name=statement)
    m.objective(pb.where(m.policy(policy, values=labels) == labels[0], y1, y0), name=objective)
    return pb.Problem(m, LIPID, counts="n")


def parameters(*names):
    m = pb.Model()
    m.moment(sum(m.parameter(name, bounds=(0, 1)) for name in names) <= pb.E(m.observed("y")))
    return pb.Problem(m, LIPID, counts="n")


MEANS = pd.DataFrame({"none": [0.0], NAME: [1.0]})
# Each result, and the number of places in its plot that show the name.
RESULTS = {
    "rule": (rule, 2),
    "arm weights": (lambda: rule().across_weights([{NAME: 1}, {NAME: 2}]), 2),
    "potential": (lambda: pb.allocation.welfare_potential(MEANS), 1),
    "dual": (lambda: pb.allocation.lagrangian_dual(MEANS, {NAME: {NAME: 1}}, {NAME: 0.5}), 1),
    "envelopes": (lambda: problem(NAME, (NAME, "no"), NAME).envelopes(), 3),
    "choice": (lambda: problem(NAME, (NAME, "no"), NAME).choose(), 3),
    "level set": (lambda: problem(NAME, (NAME, "no"), NAME).level_set(), 3),
    "bands": (lambda: problem(NAME, (NAME, "no"), NAME).confidence_bands(), 3),
    "sensitivity": (lambda: problem(NAME, objective=f"{NAME} gained", statement=NAME).sensitivity(NAME, [0, 0.1]), 4),
    "comparison": (lambda: pb.compare({NAME: problem().bounds({"treat": "yes"})}), 1),
    "one parameter": (lambda: parameters(NAME).identified_set(), 1),
    "two parameters": (lambda: parameters(NAME, "b").identified_set(), 1),
    "confidence set": (lambda: parameters(NAME).confidence_set(), 1),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_names_are_drawn_as_typed(kind):
    make, places = RESULTS[kind]
    assert sum(NAME in text for text in drawn_text(make().plot())) == places
