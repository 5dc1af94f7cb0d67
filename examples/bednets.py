"""At what price should each village be offered bed nets, under a budget?

    python examples/bednets.py BEDNETS.csv [--prices 0 150 250] [--budget 150] [--cost 400] [--plot bednets.png]

The data are those of Dupas (2014). The file has the columns village, price (in Kenyan shillings), ownnet, usenet, and
n, the number of households that a row stands for. Prices were random within a village, but each village saw only four
or five, so demand at any other price is only bounded. So is the cost of a subsidy, which must meet the budget at the
highest take-up that fits the data.
"""

import argparse
from typing import Any

import policybounds as pb


def bed_nets(prices: list[int], by_village: bool) -> pb.Model:
    """The share of households that use a net, when each buys one if it is worth its price."""
    m = pb.models.multinomial_demand(
        "ownnet",
        {1: "price"},
        instruments=None,
        new_prices={1: prices},
        policy_by="village" if by_village else None,
    )
    used, village = m.observed("usenet", "village")
    would_use = m.latent("would_use", values=[0, 1])
    m.support(used == m["ownnet"] * would_use, name="use does not depend on the price paid")
    m.moment(pb.independent([m["v_1"], would_use], of=m["price"], given=village), name="random prices within a village")
    m.objective(m["choice_star"] * would_use, name="P(uses a net)")
    return m


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--prices", type=int, nargs="+", default=[0, 50, 100, 150, 250], help="those to choose from")
    parser.add_argument("--budget", type=float, default=150, help="shillings a household (default: 150)")
    parser.add_argument("--cost", type=float, default=400, help="of supplying a net; the default, 400, is illustrative")
    parser.add_argument("--plot", help="where to save the figure")
    arguments = parser.parse_args(argv)

    def subsidy(m: pb.Model) -> Any:
        return (arguments.cost - m["price_star"]) * m["choice_star"]

    model = bed_nets(arguments.prices, by_village=False)
    use = pb.Problem(model, arguments.data, counts="n").envelopes()
    model.objective(subsidy(model), name="E[subsidy a household]")
    spending = pb.Problem(model, arguments.data, counts="n").envelopes()
    print(use, spending, sep="\n\n")

    for title, by_village in (("One price for all", False), ("A price for each village", True)):
        model = bed_nets(arguments.prices, by_village)
        model.policy_constraint(pb.E(subsidy(model)) <= arguments.budget, name="budget")
        print(f"\n{title}, within {arguments.budget:g} shillings a household:")
        print(pb.Problem(model, arguments.data, counts="n").choose())

    if arguments.plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(10, 3.8), layout="constrained")
        left, right = figure.subplots(1, 2)
        for axes, result, label in ((left, use, "Share who use a net"), (right, spending, "Subsidy a household")):
            axes.vlines(result.policies["price_star"], result.lower, result.upper, linewidth=3)
            axes.set(xlabel="Price", ylabel=label)
        right.axhline(arguments.budget, color="0.3", linestyle=":", label="budget")
        right.legend(frameon=False)
        figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
