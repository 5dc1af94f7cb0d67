"""The simulations of Feng, Hong and Nekipelov (2026), with the figures that they publish."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import beta, norm, qmc
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from policybounds import allocation

FPR = np.arange(30, 71, 5) / 100
# By n and interval: coverage in thousandths, then length in ten-thousandths, at each FPR.
TABLE_1 = {
    (1000, "reverse_percentile"): ("938 929 924 931 929 932 931 928 924", "1280 1240 1190 1140 1080 1010 932 857 772"),
    (1000, "analytic"): ("954 947 950 949 952 952 939 946 946", "1270 1230 1180 1130 1060 997 925 847 764"),
    (1000, "model_based"): ("931 933 934 936 939 937 936 935 936", "987 965 929 880 821 754 681 603 522"),
    (2000, "reverse_percentile"): ("954 952 938 955 931 956 939 950 929", "906 872 841 801 759 714 661 601 545"),
    (2000, "analytic"): ("965 967 956 961 954 959 951 959 956", "897 871 837 798 754 706 654 599 540"),
    (2000, "model_based"): ("947 950 952 953 955 955 956 958 958", "708 692 666 631 589 541 489 433 374"),
    (5000, "reverse_percentile"): ("936 931 936 942 942 953 952 946 933", "571 555 532 506 478 450 416 381 345"),
    (5000, "analytic"): ("944 938 943 943 953 960 956 951 950", "568 551 530 505 477 447 414 379 342"),
    (5000, "model_based"): ("944 938 943 943 953 960 956 951 950", "453 443 427 404 377 347 314 277 240"),
    (10000, "reverse_percentile"): ("945 947 943 960 937 943 943 961 949", "404 390 376 359 337 317 293 269 243"),
    (10000, "analytic"): ("946 953 952 964 950 956 951 960 949", "402 390 375 357 338 316 293 268 242"),
    (10000, "model_based"): ("946 951 948 951 947 946 945 944 943", "321 314 303 287 268 246 222 197 170"),
}
# By case, n and confidence level: the shares of verdicts for the model, and for the doctor.
TABLE_2 = {
    ("experienced", 500): {0.95: (0.0, 0.712), 0.90: (0.0, 0.806)},
    ("experienced", 1000): {0.95: (0.0, 0.936), 0.90: (0.0, 0.970)},
    ("inexperienced", 500): {0.95: (0.525, 0.0), 0.90: (0.627, 0.0)},
    ("inexperienced", 1000): {0.95: (0.790, 0.0), 0.90: (0.873, 0.0)},
    ("model-like", 500): {0.95: (0.026, 0.023), 0.90: (0.055, 0.037)},
    ("model-like", 1000): {0.95: (0.027, 0.016), 0.90: (0.053, 0.036)},
}
MEAN = np.array([0, 1, 0, -1, 0])
COVARIANCE = np.array(
    [
        [1, 0.3, 0, 0.1, 0.5],
        [0.3, 1, 0.2, 0, -0.5],
        [0, 0.2, 1, 0.4, -0.1],
        [0.1, 0, 0.4, 1, 0.25],
        [0.5, -0.5, -0.1, 0.25, 1],
    ]
)
W1 = np.array(
    [
        [-0.8557, -0.3984, -0.2444, 0.4402, 0.5185, -0.8261],
        [-0.4382, 0.9245, -0.1277, -2.1882, -1.7211, -0.5367],
        [1.5279, 1.0487, 0.7238, -1.8313, 0.0273, -0.6663],
        [1.7191, 0.4149, -1.7796, -0.9590, 1.1279, -1.1755],
        [-2.2010, -0.7008, 1.0949, -0.7687, -1.3397, -1.0222],
        [3.0063, 1.0774, -0.3373, -1.0279, 0.5106, -0.8310],
        [-0.0059, 1.1252, 0.7112, -1.3946, -2.1588, -0.3042],
        [-0.6861, 0.4985, -0.2876, -0.9819, -1.1552, 0.1938],
    ]
)
B1 = np.array([0.8990, -0.1547, -1.3834, -0.8214, 1.4931, -0.6971, -0.4002, -1.1119])
W2 = np.array(
    [
        [-0.6777, 1.6212, 1.1582, -1.5582, 1.0625, 0.0431, -1.1843, -0.0145],
        [2.5586, -2.1053, 0.6113, 1.0777, 1.1351, -1.3304, -0.0080, 0.4248],
    ]
)
B2 = np.array([1.8659, 1.0406])
ARM_SHARES = np.array([5, 1, 1, 1, 1]) / 9
X = ["x1", "x2", "x3", "x4", "x5"]


class Logit(ClassifierMixin, BaseEstimator):
    """The paper's logit, with no constant. A simulation fits it a million times, so it checks nothing."""

    def fit(self, x, y, sample_weight=1.0):
        self.classes_, self.coef_ = np.array([0, 1]), np.zeros(x.shape[1])
        for _ in range(50):
            p = expit(x @ self.coef_)
            step = np.linalg.solve((x.T * (sample_weight * p * (1 - p))) @ x, (sample_weight * (y - p)) @ x)
            self.coef_ += step
            if step @ step < 1e-6:
                break
        return self

    def predict_proba(self, x):
        p = expit(x @ self.coef_)
        return np.column_stack([1 - p, p])

    def predict(self, x):
        return 1 * (x @ self.coef_ > 0)


def population_roc(points=2**20):
    x = 2 * beta(2, 2).ppf(qmc.Sobol(3, seed=0).random(points)) - 1
    p = np.sort(expit(x @ [1, 0.8, 0.5]))[::-1]
    return np.interp(FPR, np.cumsum(1 - p) / np.sum(1 - p), np.cumsum(p) / np.sum(p))


def table_1_cell(n, ci, runs, draws, truth):
    """Our coverage and length at each FPR, then the paper's."""
    covered, lengths = [], []
    for run in range(runs):
        rng = np.random.default_rng([1, n, run])
        x = 2 * rng.beta(2, 2, (n, 3)) - 1  # Epanechnikov
        data = pd.DataFrame(x, columns=X[:3]).assign(y=rng.random(n) < expit(x @ [1, 0.8, 0.5]))
        options = {"learner": Logit(), "scheme": "in_sample", "ci": ci, "draws": draws, "seed": run}
        frame = allocation.roc(data, outcome="y", covariates=X[:3], fpr=FPR, **options).to_frame()
        covered.append((frame.lower <= truth) & (truth <= frame.upper))
        lengths.append(frame.upper - frame.lower)
    coverage, length = (np.array(figures.split(), dtype=float) for figures in TABLE_1[n, ci])
    return np.mean(covered, axis=0), np.mean(lengths, axis=0), coverage / 1e3, length / 1e4


def table_2_cell(case, n, level, runs, draws):
    """The shares of verdicts for the model, and for the doctor."""
    verdicts = []
    for run in range(runs):
        rng = np.random.default_rng([2, n, run])
        x = rng.normal(size=(n, 4))
        index = x @ [1, 0.8, 0.5, 1]
        seen = x @ [1, 0, 0.5, 0] if case == "inexperienced" else index
        data = pd.DataFrame(x, columns=X[:4]).assign(y=rng.random(n) < expit(index), w=seen > 0)
        options = {"learner": Logit(), "scheme": "in_sample", "ci": "reverse_percentile", "draws": draws, "seed": run}
        covariates = X[:4] if case == "model-like" else X[:3]
        verdicts.append(
            allocation.compare_decisions(
                data, outcome="y", decision="w", covariates=covariates, level=level, **options
            ).verdict
        )
    return verdicts.count("model") / runs, verdicts.count("human") / runs


def network_means(x):
    """The second coordinate of the softmax, under each arm."""
    hidden = [np.maximum(x @ W1[:, :5].T + arm * W1[:, 5] + B1, 0) for arm in range(5)]
    return np.column_stack([expit(layer @ (W2[1] - W2[0]) + B2[1] - B2[0]) for layer in hidden])


def network_potential(points=2**20):
    x = MEAN + norm.ppf(qmc.Sobol(5, seed=0).random(points)) @ np.linalg.cholesky(COVARIANCE).T
    return allocation.welfare_potential(network_means(x)).value


def network_interval(run):
    """20,000 people train a (48, 24) network, and 5,000 score its rule."""
    rng, n = np.random.default_rng([3, run]), 25_000
    x, arm = rng.multivariate_normal(MEAN, COVARIANCE, n), rng.choice(5, n, p=ARM_SHARES)
    data = pd.DataFrame(x, columns=X).assign(d=arm, y=rng.random(n) < network_means(x)[np.arange(n), arm])
    # The paper does not say how it trains the network.
    network = MLPClassifier((48, 24), max_iter=20, learning_rate_init=0.003)
    options = {"pooled": True, "scheme": "holdout", "holdout": 0.2, "ci": "reverse_percentile", "seed": run}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return allocation.learn(
            data,
            outcome="y",
            treatment="d",
            covariates=X,
            learner=network,
            propensity=dict(enumerate(ARM_SHARES)),
            **options,
        ).ci
