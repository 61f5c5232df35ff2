"""Fits classes, counts, outliers and varying noise, on data from scikit-learn and statsmodels."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_wine
from statsmodels.datasets import cancer, engel, macrodata

import gramian as gm

COLOURS = np.array([[0, 114, 178], [213, 94, 0], [0, 158, 115]]) / 255


def draw_classes(ax, post, X, labels, names):
    """Mix the classes' colours by their probabilities, and whiten them where those are even."""
    grid = np.meshgrid(*np.linspace(X.min() - X.std() / 2, X.max() + X.std() / 2, 80).T)
    chance = post.predict_response(pd.DataFrame(np.reshape(grid, (2, -1)).T, columns=X.columns))
    chance = np.c_[1 - chance.mean, chance.mean] if chance.mean.ndim == 1 else chance.mean
    tints = 1 - 0.45 * chance**3 @ (1 - COLOURS[: len(names)])
    ax.pcolormesh(*grid, tints.reshape(80, 80, 3), shading="gouraud")
    ax.contour(*grid, chance.max(axis=1).reshape(80, 80), [0.9], colors="0.3", linewidths=0.6)
    for label, name in enumerate(names):
        ax.plot(*X[labels == label].to_numpy().T, ".", ms=4, color=COLOURS[label], label=name)
    ax.set(xlabel=X.columns[0], ylabel=X.columns[1])
    ax.legend(loc="upper right")


def draw_band(ax, x, mean, low, high, label):
    ax.plot(x, mean, color=COLOURS[0], label=label)
    ax.fill_between(x, low, high, color=COLOURS[0], alpha=0.2, lw=0, label="95% of new values")


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")

tumours = load_breast_cancer(as_frame=True)
X, malignant = tumours.data[["mean radius", "mean texture"]], tumours.target == 0
post = gm.fit(X, malignant, likelihood=gm.Bernoulli())
draw_classes(left, post, X, malignant, ["benign", "malignant"])
left.set_title("Bernoulli: breast tumours")

wines = load_wine(as_frame=True)
X = wines.data[["alcohol", "flavanoids"]]
post = gm.fit(X, wines.target, likelihood=gm.Multiclass())
draw_classes(right, post, X, wines.target, ["grower 0", "grower 1", "grower 2"])
right.set_title("Multiclass: wines")
figure.savefig("classes.png", dpi=90)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")

counties = cancer.load_pandas().data
people = counties.population
post = gm.fit(np.log(people), counties.cancer, likelihood=gm.Poisson(), exposure=people)
sizes = np.geomspace(people.min(), people.max(), 300)
cases = post.predict_response(np.log(sizes), exposure=sizes)
draw_band(left, sizes, *1000 * np.array([cases.mean, *cases.interval()]) / sizes, "mean")
left.plot(people, 1000 * counties.cancer / people, "k.", ms=3)
left.set(title="Poisson: breast cancer by county", xscale="log")
left.set(xlabel="population", ylabel="cases per 1,000")

quarters = macrodata.load_pandas().data[1:]
year, inflation = quarters.year + (quarters.quarter - 0.5) / 4, quarters.infl
post = gm.fit(year, inflation, likelihood=gm.StudentT())
new = post.predict_response(year)
draw_band(middle, year, new.mean, *new.interval(), "mean")
outlying = post.observation_weights < 0.25
middle.plot(year, inflation, "k.", ms=3)
middle.plot(year[outlying], inflation[outlying], "o", c=COLOURS[1], label="weight below 0.25")
middle.set(title="Student's t: US inflation", xlabel="year", ylabel="% a year")

homes = engel.load_pandas().data
incomes = np.linspace(homes.income.min(), 3000, 200)
post = gm.fit(homes.income, homes.foodexp, likelihood=gm.Heteroscedastic())
new = post.predict_response(incomes)
draw_band(right, incomes, new.mean, *new.interval(), "mean")
low, high = gm.fit(homes.income, homes.foodexp).predict_response(incomes).interval()
right.plot(incomes, low, "--", c=COLOURS[1], lw=1, label="the same, with constant noise")
right.plot(incomes, high, "--", c=COLOURS[1], lw=1)
right.plot(homes.income, homes.foodexp, "k.", ms=3)
right.set(title="Heteroscedastic: household budgets", xlim=(300, 3000))
right.set(xlabel="income (francs)", ylabel="spent on food (francs)")

for ax in left, middle, right:
    ax.legend(frameon=False)
figure.savefig("likelihoods.png", dpi=80)
print("Saved classes.png and likelihoods.png")
