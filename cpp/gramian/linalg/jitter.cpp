#include "gramian/linalg/jitter.hpp"

#include <cmath>
#include <cstdint>

#include "gramian/linalg/product.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/runtime/memory.hpp"

namespace gramian {
namespace {

constexpr double kRungs[] = {1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6,
                             1e-5,  1e-4,  1e-3,  1e-2, 1e-1, 1.0};

constexpr int kInverseIterations = 2;

// Park and Miller's minimal standard generator, centred: fixed, yet unrelated to any structure in
// the data.
void fill_pseudorandom(double* vector, Index n) {
  std::uint64_t state = 1;
  for (Index i = 0; i < n; ++i) {
    state = state * 48271 % 2147483647;
    vector[i] = static_cast<double>(state) / 2147483647 - 0.5;
  }
}

}  // namespace

double least_jitter(Ladder ladder, FunctionRef<Breakdown(double)> attempt) {
  double jitter = ladder.floor;
  Breakdown pivot = attempt(jitter);
  for (const double rung : kRungs) {
    if (!pivot) break;
    const double next = std::min(rung, ladder.ceiling);
    if (next > jitter) pivot = attempt(jitter = next);
  }
  if (!pivot) return jitter;
  throw NotPositiveDefinite(message("the matrix is not positive definite: Cholesky fails at pivot ",
                                    *pivot, ", even with a jitter of ", jitter,
                                    " times the diagonal"));
}

Breakdown check_min_eigenvalue(Index n, const double* diagonal, const double* reciprocals,
                               double noise_share, FunctionRef<void(double*)> solve,
                               bool trusts_noise) {
  if (noise_share > kSmallestEigenvalue + 4 * kEpsilon * static_cast<double>(n)) return {};
  const double least = trusts_noise && noise_share > kEpsilon
                           ? std::min(kSmallestEigenvalue, noise_share / 8)
                           : kSmallestEigenvalue;
  Index smallest_pivot = 0;
  double largest = 0;  // reciprocal of a squared pivot, on the unit diagonal
  for (Index i = 0; i < n; ++i) {
    const double inverse = diagonal[i] * reciprocals[i] * reciprocals[i];
    if (inverse > largest) largest = inverse, smallest_pivot = i;
  }
  if (largest * kSafePivot < 1) return {};
  if (largest * least >= 1) return smallest_pivot;

  const Scratch vector(n), scale(n);
  fill_pseudorandom(vector.data(), n);
  for (Index i = 0; i < n; ++i) scale[i] = std::sqrt(diagonal[i]);
  double norm = std::sqrt(dot(vector.data(), vector.data(), n));
  for (int iteration = 0; iteration < kInverseIterations; ++iteration) {
    for (Index i = 0; i < n; ++i) vector[i] *= scale[i] / norm;
    solve(vector.data());
    for (Index i = 0; i < n; ++i) vector[i] *= scale[i];
    norm = std::sqrt(dot(vector.data(), vector.data(), n));
  }
  return norm * least < 1 ? Breakdown() : smallest_pivot;
}

}  // namespace gramian
