#include "gramian/linalg/root.hpp"

#include <cmath>
#include <iomanip>
#include <limits>

#include "gramian/linalg/jacobi.hpp"
#include "gramian/linalg/pivoted.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/symmetric.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// A low rank is sought from this size, and up to one column for so many rows.
constexpr Index kSeekLowRankFrom = 24, kRowsPerLowRankColumn = 3;
// Below this ratio between variances, rounding on the scale of the largest harms none of them.
constexpr double kGradedFrom = 1e5;

double largest_magnitude(const double* values, Index count, const RootOptions& options) {
  double largest = options.scale;
  for (Index j = 0; j < count; ++j) {
    if (!std::isfinite(values[j])) throw std::invalid_argument("an eigenvalue of K overflows");
    largest = std::max(largest, std::abs(values[j]));
  }
  return largest;
}

double diagonal_ratio(ConstMatrix a) {
  double least = std::numeric_limits<double>::max(), largest = 0;
  for (Index i = 0; i < a.rows; ++i) {
    if (a(i, i) > 0) least = std::min(least, a(i, i)), largest = std::max(largest, a(i, i));
  }
  return largest / least;
}

void refuse_negative(const double* values, Index count, const RootOptions& options) {
  const double largest = largest_magnitude(values, count, options);
  const double least = count > 0 ? *std::min_element(values, values + count) : 0;
  if (!(least < -options.rtol * largest)) return;
  throw NotPositiveDefinite(message(
      std::setprecision(3), "the matrix is not positive semidefinite: it has the eigenvalue ",
      least, ", beside a largest of ", largest, ". That is beyond rtol=", options.rtol,
      "; rtol=", -least / largest * 1.01, " would set it to zero"));
}

// root = V sqrt(max(values, 0)) V^T. Overwrites its other arguments.
void root_from_eigenpairs(double* values, Matrix vectors, Matrix root) {
  for (Index j = 0; j < vectors.cols; ++j)
    values[j] = std::sqrt(std::sqrt(std::max(values[j], 0.0)));
  for (Index i = 0; i < vectors.rows; ++i) {
    double* row = vectors.at(i);
    for (Index j = 0; j < vectors.cols; ++j) row[j] *= values[j];
  }
  multiply(vectors, vectors.transposed(), root, Update::kSet, 0);
  mirror_lower(root);
}

// The Frobenius norm of the symmetric residual, or infinity if an entry is more than `tolerance`
// on the scale of its row and column.
double residual_norm(ConstMatrix lower, const std::vector<double>& diagonal, double tolerance) {
  const Index n = lower.rows;
  std::vector<double> scale(n), squares(n);
  for (Index i = 0; i < n; ++i) scale[i] = std::sqrt(diagonal[i]);
  const double unit = std::max(1e-300, *std::max_element(diagonal.begin(), diagonal.end()));
  parallel_ranges(n, 64, 4.0 * n * n, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      const double* row = lower.at(i);
      const double limit = tolerance * scale[i], reciprocal = 1 / unit;
      Vec sum = 0.0, excess = 0.0;
      const auto add = [&](Vec entries, Vec scales) {
        excess = max(excess, fnma(scales, limit, abs(entries)));
        sum = fma(entries * reciprocal, entries * reciprocal, sum);
      };
      Index j = 0;
      for (; j + kWidth <= i + 1; j += kWidth) add(Vec::load(row + j), Vec::load(&scale[j]));
      double entries[kWidth] = {}, scales[kWidth] = {};
      std::copy(row + j, row + i + 1, entries);
      std::copy(scale.data() + j, scale.data() + i + 1, scales);
      add(Vec::load(entries), Vec::load(scales));
      squares[i] = excess.sum() > 0 ? std::numeric_limits<double>::infinity() : sum.sum();
    }
  });
  double total = 0;
  for (const double row : squares) total += 2 * row;
  return unit * std::sqrt(total);
}

enum class Attempt { kDone, kUntouched, kOverwritten };

// Replaces the lower triangle in `a` by its root if `max_rank` columns reproduce it to rounding.
// decompose(f, values, vectors) writes the eigenpairs of F F^T, or returns false.
Attempt low_rank_root(Matrix a, Index max_rank, const RootOptions& options,
                      FunctionRef<bool(Matrix, double*, Matrix)> decompose) {
  const Index n = a.rows;
  std::vector<double> diagonal(n);
  for (Index i = 0; i < n; ++i) diagonal[i] = a(i, i);
  if (*std::min_element(diagonal.begin(), diagonal.end()) < 0) return Attempt::kUntouched;
  const auto column = [&](Index j, double* out) {
    std::copy_n(a.at(j), j, out);
    for (Index i = j; i < n; ++i) out[i] = a(i, j);
  };
  const Pivoted pivoted =
      pivoted_cholesky(diagonal, column, {max_rank, 64 * options.epsilon, true});
  if (!pivoted.finished) return Attempt::kUntouched;

  // A small diagonal does not prove that the rest of the residual is small.
  const Matrix f = pivoted.factor();
  multiply(f, f.transposed(), a, Update::kSubtract, 0);
  const auto roundings = static_cast<double>(4 * std::max(n, kSeekLowRankFrom));
  const double norm = residual_norm(a, diagonal, roundings * options.epsilon);
  if (!std::isfinite(norm)) return Attempt::kOverwritten;
  const Scratch values(f.cols), storage(n * f.cols);
  const Matrix vectors(storage.data(), n, f.cols);
  if (!decompose(f, values.data(), vectors)) return Attempt::kOverwritten;
  // No eigenvalue of K lies below minus the norm of the residual.
  if (norm > options.rtol * largest_magnitude(values.data(), f.cols, options)) {
    return Attempt::kOverwritten;
  }
  root_from_eigenpairs(values.data(), vectors, a);
  return Attempt::kDone;
}

// The root, with errors that are small beside the largest eigenvalue.
void normwise_root(ConstMatrix k, double variance_ratio, const RootOptions& options,
                   Eigenpairs& eigenpairs, Matrix root) {
  const Index n = k.rows;
  read_symmetric(k, options.epsilon, root);
  if (n >= kSeekLowRankFrom) {
    const Attempt attempt = low_rank_root(
        root, n / kRowsPerLowRankColumn, options, [&](Matrix f, double* values, Matrix vectors) {
          eigenpairs.of_outer_product(f, variance_ratio, values, vectors);
          return true;
        });
    if (attempt == Attempt::kDone) return;
    if (attempt == Attempt::kOverwritten) read_symmetric(k, options.epsilon, root);
  }
  const auto finish = [&](double* values, Matrix vectors) {
    refuse_negative(values, n, options);
    root_from_eigenpairs(values, vectors, root);
  };
  if (n <= kLargestSmallEigenproblem) {
    const Scratch storage(n + n * n);
    const Matrix vectors(storage.data() + n, n, n);
    eigenpairs.of_symmetric(root, variance_ratio, storage.data(), vectors);
    finish(storage.data(), vectors);
  } else {
    mirror_lower(root);
    const auto [values, vectors] = options.lapack_eigenpairs(root);
    finish(values, vectors);
  }
}

// Whether the square of the root has lost half its digits on the scale of some variables, as seen
// in its product with one irregular vector (Freivalds' check).
bool loses_small_variables(ConstMatrix k, ConstMatrix root, double epsilon) {
  const Index n = k.rows;
  const Scratch probe(n), image(n);
  for (Index i = 0; i < n; ++i) {
    probe[i] = k(i, i) > 0 ? (2 + std::sin(static_cast<double>(i))) / std::sqrt(k(i, i)) : 0;
  }
  for (Index i = 0; i < n; ++i) image[i] = dot(root.at(i), probe.data(), n);
  for (Index i = 0; i < n; ++i) {
    const double error = dot(root.at(i), image.data(), n) - dot(k.at(i), probe.data(), n);
    if (std::abs(error) * probe[i] > 10 * std::sqrt(epsilon)) return true;
  }
  return false;
}

}  // namespace

void sqrt_psd(ConstMatrix k, const RootOptions& options, Eigenpairs& eigenpairs, Matrix root) {
  const double variance_ratio = diagonal_ratio(k);
  normwise_root(k, variance_ratio, options, eigenpairs, root);
  // A matrix that comes with a scale has no accuracy below the rounding of that scale.
  if (variance_ratio < kGradedFrom || options.scale > 0 ||
      !loses_small_variables(k, root, options.epsilon))
    return;
  const Scratch storage(k.rows * k.rows);
  const Matrix componentwise(storage.data(), k.rows, k.rows);
  read_symmetric(k, options.epsilon, componentwise);
  const auto jacobi = [](Matrix f, double* values, Matrix vectors) {
    return jacobi_eigenpairs(f, values, vectors);
  };
  if (low_rank_root(componentwise, k.rows, options, jacobi) == Attempt::kDone)
    copy(componentwise, root);
}

}  // namespace gramian
