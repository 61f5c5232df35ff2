"""Why the Gram matrix of a smooth kernel has no Cholesky factor, and the two remedies."""

import matplotlib.pyplot as plt
import numpy as np

import gramian as gm

plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "savefig.dpi": 90})

x = np.linspace(-2, 2, 201)
kernels = {
    "RBF": gm.RBF(0.5**0.5),  # exp(-(x - y)²)
    "Periodic": gm.Periodic(1, period=2.71),
    "Matérn 3/2": gm.Matern(0.7, nu=1.5),
}

figure, axes = plt.subplots(2, 3, figsize=(10.5, 6), sharey="row", layout="constrained")
for (name, kernel), (top, bottom) in zip(kernels.items(), axes.T, strict=True):
    K = gm.gram(kernel, x)
    spectrum = gm.spectrum(kernel, x)
    try:
        np.linalg.cholesky(K)
        outcome = "succeeds"
    except np.linalg.LinAlgError:
        outcome = "fails"
    print(f"{name}: NumPy's Cholesky {outcome}.\n{spectrum}\n")
    gm.plot.spectrum(spectrum, ax=top, markersize=4)
    top.set_title(f"{name}\nrank {spectrum.rank}, Cholesky {outcome}")
    gm.plot.samples(gm.GP(kernel), x, size=3, rng=4, ax=bottom)
for ax in axes[:, 1:].flat:
    ax.set_ylabel("")
axes[1, 0].set_ylabel("samples")
figure.savefig("spectra.png")

# The remedies, on the first of those matrices.
K = gm.gram(kernels["RBF"], x)
factor, M = gm.cholesky(K), gm.sqrt_psd(K)
print(f"Jitter {factor.jitter:g}: max|L Lᵀ - K| = {np.abs(factor.L @ factor.L.T - K).max():.1e}")
print(f"Symmetric root: max|M² - K| = {np.abs(M @ M - K).max():.1e}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 3.8), layout="constrained")
z = np.random.default_rng(4).standard_normal(len(x))
remedies = {f"jitter of {factor.jitter:g}: L z": factor.L, "symmetric root: M z": M}
for (name, root), colour in zip(remedies.items(), ["C1", "C2"], strict=True):
    # The eigenvalues of root rootᵀ, which squaring first would bury in rounding error.
    variances = np.linalg.svd(root, compute_uv=False) ** 2
    left.semilogy(np.arange(1, 61), variances[:60], color=colour, label=name.split(":")[0])
    right.plot(x[2:-2], np.diff(root @ z, 4) / 0.02**4, color=colour, label=name)
left.semilogy(np.arange(1, 61), np.abs(gm.spectrum(K).eigenvalues[:60]), "k.", ms=3, label="K")
left.set(xlabel="index", ylabel="|eigenvalue|", ylim=(1e-18, 1e3), title="What each remedy factors")
right.set(xlabel="x", title="The fourth derivative of a sample, by differences")
left.legend()
right.legend(loc="upper center", ncols=2)
right.margins(y=0.2)
figure.savefig("remedies.png")
