"""The predictive variance is a squared distance in the kernel's feature space."""

import matplotlib.pyplot as plt
import numpy as np

import gramian as gm

plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "savefig.dpi": 90})

# Two training points and a query span three dimensions of feature space. The rows of the Cholesky
# factor are their feature vectors there, with the training points in the floor.
kernel, X, query = gm.Matern(1, nu=1.5), [-0.75, 0.75], 0.0
first, second, phi = gm.cholesky(gm.gram(kernel, [*X, query])).L
post = gm.GP(kernel).condition(X, [0, 0])
parts = post.explain([query])
shadow = parts.weights[0] @ [first, second]
print(f"‖φ₀‖² = {shadow @ shadow:.4f}, and k*ᵀK⁻¹k* = {parts.explained[0]:.4f}")
print(f"‖φ⊥‖² = {np.sum((phi - shadow) ** 2):.4f}, and the variance = {parts.residual[0]:.4f}")

figure, ax = plt.subplots(figsize=(9, 3.6), layout="constrained")
# An oblique view of the three dimensions.
view = np.array([[0.85, -0.26], [0.95, 0.27], [0, 1]])
origin = np.zeros(3)


def arrow(start, end, colour, text, at, offset):
    style = {"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end @ view, start @ view, arrowprops={**style, "mutation_scale": 16})
    place = (start + at * (end - start)) @ view
    ax.annotate(text, place, offset, textcoords="offset points", color=colour, fontsize=12)


floor = np.array([[-0.2, -0.2, 0], [1.4, -0.2, 0], [1.4, 1.25, 0], [-0.2, 1.25, 0]])
ax.fill(*(floor @ view).T, color="#e6f0f7", ec="#bcd8ea")
ax.text(1.75, -0.34, "the span of the\ntraining features", color="0.4", fontsize=11)
for vector, weight in zip([first, second], parts.weights[0], strict=True):
    ax.plot(*(np.array([weight * vector, shadow]) @ view).T, ":", color="0.5", lw=1)
back, up = -0.07 * shadow / np.linalg.norm(shadow), np.array([0, 0, 0.07])
ax.plot(*((shadow + np.array([back, back + up, up])) @ view).T, color="0.3", lw=1)
arrow(origin, first, "0.35", "φ(x₁)", 1, (4, -6))
arrow(origin, second, "0.35", "φ(x₂)", 1, (4, 0))
arrow(origin, shadow, "#0072b2", "φ₀ = α₁φ(x₁) + α₂φ(x₂)", 1, (6, -2))
arrow(shadow, phi, "#d55e00", "φ⊥, with ‖φ⊥‖² = variance", 0.8, (8, 0))
arrow(origin, phi, "black", "φ(x*), with ‖φ(x*)‖² = k**", 0.7, (-175, 4))
ax.set(aspect="equal", xlim=(-0.45, 2.45), ylim=(-0.45, 0.68))
ax.axis("off")
figure.savefig("projection.png")

# The same split along a line, without noise and with it.
x = np.array([-2.0, -1.4, -0.2, 0.2, 0.5, 2.0])
q = np.linspace(-3, 3, 601)
figure, axes = plt.subplots(
    2, 2, figsize=(10.5, 6), sharex=True, sharey="col", layout="constrained"
)
for noise, pair in zip([0, 0.2], axes, strict=True):
    gm.plot.explain(gm.GP(kernel, noise).condition(x, np.sin(x)), q, query=390, ax=pair)
    pair[0].set_title(f"split of the variance, noise = {noise}")
figure.savefig("split.png")
