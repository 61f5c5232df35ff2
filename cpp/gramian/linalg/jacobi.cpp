// The one-sided Jacobi SVD of Hestenes (1958), preconditioned by a pivoted LQ factorisation as in
// Drmac and Veselic (2008).
//
// Every step multiplies F from the right by an orthogonal matrix. That leaves F F^T as it is, and
// never mixes one row into another. Once the columns are orthogonal, they are the eigenvectors.
// Eigen's JacobiSVD is two-sided, and accurate only beside the largest singular value.
#include "gramian/linalg/jacobi.hpp"

#include <cmath>
#include <vector>

#include "gramian/linalg/product.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr int kMaxSweeps = 60;

// One step of the LQ factorisation: reflects the longest row of f into its first column.
void reflect_longest_row(Matrix f) {
  std::vector<double> squared_norms(f.rows), householder(f.cols), image(f.rows);
  for (Index j = 0; j < f.cols; ++j) {
    const double* column = f.at(0, j);
    for (Index i = 0; i < f.rows; ++i) squared_norms[i] += column[i] * column[i];
  }
  const Index row =
      std::max_element(squared_norms.begin(), squared_norms.end()) - squared_norms.begin();
  const double length = std::copysign(std::sqrt(squared_norms[row]), f(row, 0));
  if (length == 0) return;
  for (Index j = 0; j < f.cols; ++j) householder[j] = f(row, j) / length;
  householder[0] += 1;
  const double weight = 2 / dot(householder.data(), householder.data(), f.cols);
  subtract_product(f, householder.data(), image.data());
  for (Index j = 0; j < f.cols; ++j) {
    double* column = f.at(0, j);
    const double share = weight * householder[j];
    for (Index i = 0; i < f.rows; ++i) column[i] += share * image[i];
    if (j > 0) column[row] = 0;
  }
}

// One sweep of Jacobi rotations, cyclic over the pairs of columns. Returns whether any was needed.
bool sweep(Matrix f, double* squared_norms) {
  const Index n = f.rows;
  const double tolerance = 4 * std::sqrt(static_cast<double>(n)) * kEpsilon;
  bool rotated = false;
  for (Index p = 0; p < f.cols; ++p) {
    checkpoint();
    for (Index q = p + 1; q < f.cols; ++q) {
      double *a = f.at(0, p), *b = f.at(0, q);
      const double inner_product = dot(a, b, n), gap = (squared_norms[q] - squared_norms[p]) / 2;
      if (std::abs(inner_product) <=
          tolerance * std::sqrt(squared_norms[p]) * std::sqrt(squared_norms[q]))
        continue;
      const double tangent =
          inner_product / (gap + std::copysign(std::hypot(gap, inner_product), gap));
      const double cosine = 1 / std::sqrt(1 + tangent * tangent), sine = cosine * tangent;
      for (Index i = 0; i < n; ++i) {
        const double first = a[i], second = b[i];
        a[i] = cosine * first - sine * second;
        b[i] = sine * first + cosine * second;
      }
      squared_norms[p] = dot(a, a, n), squared_norms[q] = dot(b, b, n);
      rotated = true;
    }
  }
  return rotated;
}

}  // namespace

bool jacobi_eigenpairs(Matrix f, double* values, Matrix vectors) {
  // Columns of descending size need far fewer sweeps.
  for (Index j = 0; j < f.cols; ++j) {
    checkpoint();
    reflect_longest_row(f.middle_cols(j, f.cols - j));
    values[j] = dot(f.at(0, j), f.at(0, j), f.rows);
  }
  for (int sweeps = 1; sweep(f, values); ++sweeps) {
    if (sweeps == kMaxSweeps) return false;
  }
  for (Index j = 0; j < f.cols; ++j) {
    const double reciprocal = values[j] > 0 ? 1 / std::sqrt(values[j]) : 0;
    for (Index i = 0; i < f.rows; ++i) vectors(i, j) = f(i, j) * reciprocal;
  }
  return true;
}

}  // namespace gramian
