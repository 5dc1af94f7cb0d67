"""The reference models that many tests share."""

from itertools import product
from math import inf

import policybounds as pb


def two_point():
    m = pb.Model()
    u = m.latent("u", values=[0, 1])
    m.moment(pb.E(u) <= 0.5)
    m.objective(-u)
    return m


def potential_outcomes(**support):
    """A model that says only which of two outcomes is seen; the outcomes; and an instrument to use."""
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", **support)
    m.support(y == pb.where(d, y1, y0))
    return m, y0, y1, z


def mean_effect(**support):
    """The average effect, where the instrument moves neither outcome's mean."""
    m, y0, y1, z = potential_outcomes(**support)
    m.moment(pb.mean_independent([y0, y1], of=z))
    m.objective(y1 - y0)
    return m


def instrument(levels, choose_treatment=False):
    """The average effect, or the mean outcome when all or none are treated."""
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", values=levels)
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=z), name="random assignment")
    m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0) if choose_treatment else y1 - y0)
    return m


def program_evaluation(z_levels, independence):
    """Russell's Example 2: as printed with "mean", and under joint independence with "full"."""
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", **({"bounds": (0, 1)} if independence == "mean" else {"values": [0, 1]}))
    u = m.latent("u", bounds=(0, 1))
    g = m.parameter("g", bounds=(0, 1), by=z)
    z_star = m.policy("z_star", values=z_levels, by=z)
    d_star = m.counterfactual("d_star", values=[0, 1])
    m.support(y == pb.where(d, y1, y0), d == (u <= g))
    m.moment(pb.E(d - g, given=z) == 0)
    for level in z_levels:
        m.moment(pb.E((u <= g.at(level)) - g.at(level)) == 0)
    m.moment(pb.mean_independent([y0, y1], of=z) if independence == "mean" else pb.independent([y0, y1, u], of=z))
    m.counterfactual_support(d_star == (u <= g.at(z_star)))
    m.objective(pb.where(d_star, y1, y0))
    return m


def extrapolated_late(start, stop):
    """Mogstad, Santos & Torgovitsky (2018): the effect on those with start < u <= stop."""
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    u = m.latent("u", bounds=(0, 1))
    g = m.parameter("g", bounds=(0, 1), by=z)
    m.support(y == pb.where(d, y1, y0), d == (u <= g))
    m.moment(pb.E(d - g, given=z) == 0, pb.distributed(u, pb.Uniform(0, 1)), pb.independent([y0, y1, u], of=z))
    m.objective(y1 - y0, where=(u > start) & (u <= stop))
    return m


def binary_response(x1_star, x2_star):
    """A threshold model with endogenous regressors and an unknown error law."""
    m = pb.Model()
    y, x1, x2, z = m.observed("y", "x1", "x2", "z")
    u = m.latent("u", bounds=(-inf, inf))
    beta = m.parameter("beta", bounds=(-3, 3))
    m.support(y == (x1 + beta * x2 >= u))
    m.moment(pb.independent([u], of=z))
    m.objective(x1_star + beta * x2_star >= u)
    return m


def entry_game(subsidies):
    """Two firms, any equilibrium selection, median-zero shocks; firm 1's chance of entry."""
    m = pb.Model()
    y1, y2, z1, z2 = m.observed("y1", "y2", "z1", "z2")
    u1, u2 = m.latent("u1", "u2", bounds=(-inf, inf))
    a1, a2 = m.parameter("a1", "a2", bounds=(-2, 2))
    delta = m.parameter("delta", bounds=(0, 2))
    subsidy = m.policy("subsidy", values=subsidies)
    s1, s2 = m.counterfactual("y1_star", "y2_star", values=[0, 1])
    m.support(y1 == (a1 + z1 - delta * y2 >= u1), y2 == (a2 + z2 - delta * y1 >= u2))
    m.moment(pb.independent([u1, u2], of=[z1, z2]), pb.E(u1 <= 0) == 0.5, pb.E(u2 <= 0) == 0.5)
    m.counterfactual_support(s1 == (a1 + z1 + subsidy - delta * s2 >= u1), s2 == (a2 + z2 - delta * s1 >= u2))
    m.objective(s1)
    return m


def simultaneous_choice(slope):
    """Russell's Example 1 with moments (3.15) and (3.16), L0 = slope; the policy sets z1."""
    m = pb.Model()
    y, z = m.observed("y1", "y2"), m.observed("z1", "z2")
    u = m.latent("u1", "u2", bounds=(-1, 1))
    a, b = m.parameter("a", "b", bounds=(-1 / 3, 1 / 3))
    c = m.parameter("c", bounds=(-1 / 3, 0))
    z_star = (m.policy("z1_star", values=[0, 1]), z[1])
    y_star = m.counterfactual("y1_star", "y2_star", values=[0, 1])
    for k in (0, 1):
        m.support(y[k] == (a + b * z[k] + c * y[1 - k] >= u[k]))
        m.counterfactual_support(y_star[k] == (a + b * z_star[k] + c * y_star[1 - k] >= u[k]))
        for own, rival in product((0, 1), repeat=2):
            cut, cell = a + b * own + c * rival, [z[k], y[1 - k]]
            m.moment(pb.E((u[k] <= cut) - 0.5 - pb.maximum(slope * cut, 0), given=cell) <= 0)
            m.moment(pb.E(0.5 - (u[k] <= cut) - pb.maximum(-slope * cut, 0), given=cell) <= 0)
    m.objective(y_star[0])
    return m


def schooling(assumptions):
    """Manski & Pepper (2000): the return to the fourth level of schooling over the second."""
    m = pb.Model()
    w, s, z = m.observed("lwage", "school", "nearc4")
    y = m.latent("y0", "y1", "y2", "y3", bounds=(4.5, 8))
    m.support(w == pb.select(s, y))
    if "response" in assumptions:
        m.support(*(y[t] <= y[t + 1] for t in range(3)), name="monotone response")
    if "selection" in assumptions:
        steps = [pb.E(y[t], where=s == k) <= pb.E(y[t], where=s == k + 1) for t in range(4) for k in range(3)]
        m.moment(*steps, name="monotone selection")
    if "instrument" in assumptions:
        m.moment(*(pb.E(y[t], where=z == 0) <= pb.E(y[t], where=z == 1) for t in range(4)), name="monotone instrument")
    m.objective(y[3] - y[1])
    return m


def selected_outcome(top):
    """Lee (2009): the effect on those who would earn something either way."""
    m = pb.Model()
    y, z = m.observed("y", "z")
    s0, s1 = m.latent("s0", "s1", values=[0, 1])
    y0, y1 = m.latent("y0", "y1", bounds=(0, top))
    m.support(s1 >= s0, (y > 0) == pb.where(z, s1, s0), pb.implies(y > 0, y == pb.where(z, y1, y0)))
    m.moment(pb.mean_independent([s0, s1, s0 * y0, s0 * y1], of=z))
    m.objective(y1 - y0, where=s0 == 1)
    return m


def pension_plans(cost):
    """For each income group: no 401(k), offer one, or enrol everyone."""
    m = pb.Model()
    y, d, z, x = m.observed("saver", "p401k", "e401k", "tercile")
    y0, y1, joins = m.latent("y0", "y1", "joins", values=[0, 1])
    plan = m.policy("plan", values=["none", "offer", "enrol"], by=x)
    m.support(d == z * joins, y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1, joins], of=z, given=x))
    member = (plan == "enrol") | ((plan == "offer") & (joins == 1))
    m.objective(pb.where(member, y1, y0) - cost * member)
    return m


def airline_entry():
    """Kline & Tamer's markets, with no law for the shocks; the low-cost carrier's chance of entry."""
    m = pb.Model()
    y, x = m.observed("y_lcc", "y_oa"), m.observed("presence_lcc_high", "presence_oa_high")
    size = m.observed("market_size_high")
    u = m.latent("u_lcc", "u_oa", bounds=(-inf, inf))
    c = m.parameter("c_lcc", "c_oa", bounds=(-3, 3))
    delta = m.parameter("delta_lcc", "delta_oa", bounds=(0, 3))
    action = m.policy("action", values=["nothing", "raise presence", "remove rival"])
    lcc, oa = m.counterfactual("lcc_star", "oa_star", values=[0, 1])

    def enters(k, presence, rival):
        return presence + c[k] * size - delta[k] * rival >= u[k]

    m.support(*(y[k] == enters(k, x[k], y[1 - k]) for k in (0, 1)))
    m.moment(pb.independent(u, of=[*x, size]), name="exogenous markets")
    m.counterfactual_support(
        lcc == enters(0, pb.where(action == "raise presence", 1, x[0]), oa),
        oa == (enters(1, x[1], lcc) & (action != "remove rival")),
    )
    m.objective(lcc)
    return m
