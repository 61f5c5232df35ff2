// Every step multiplies F from the right by an orthogonal matrix. That leaves F F^T as it is, and
// never mixes one row into another. Once the columns are orthogonal, they are the eigenvectors.
#include "gramian/linalg/graded.hpp"

#include <cmath>
#include <vector>

#include "gramian/linalg/product.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr int kMostSweeps = 60;

// Reflects the longest row of f into its first column.
void gather_longest_row(Matrix f) {
  std::vector<double> squares(f.rows), normal(f.cols), image(f.rows);
  for (Index j = 0; j < f.cols; ++j) {
    const double* column = f.at(0, j);
    for (Index i = 0; i < f.rows; ++i) squares[i] += column[i] * column[i];
  }
  const Index row = std::max_element(squares.begin(), squares.end()) - squares.begin();
  const double length = std::copysign(std::sqrt(squares[row]), f(row, 0));
  if (length == 0) return;
  for (Index j = 0; j < f.cols; ++j) normal[j] = f(row, j) / length;
  normal[0] += 1;
  const double weight = 2 / dot(normal.data(), normal.data(), f.cols);
  subtract_product(f, normal.data(), image.data());
  for (Index j = 0; j < f.cols; ++j) {
    double* column = f.at(0, j);
    const double share = weight * normal[j];
    for (Index i = 0; i < f.rows; ++i) column[i] += share * image[i];
    if (j > 0) column[row] = 0;
  }
}

// One sweep of Jacobi's rotations over the pairs of columns. Returns whether any was needed.
bool sweep(Matrix f, double* squares) {
  const Index n = f.rows;
  const double tolerance = 4 * std::sqrt(static_cast<double>(n)) * kEpsilon;
  bool rotated = false;
  for (Index p = 0; p < f.cols; ++p) {
    checkpoint();
    for (Index q = p + 1; q < f.cols; ++q) {
      double *a = f.at(0, p), *b = f.at(0, q);
      const double overlap = dot(a, b, n), gap = (squares[q] - squares[p]) / 2;
      if (std::abs(overlap) <= tolerance * std::sqrt(squares[p]) * std::sqrt(squares[q])) continue;
      const double tangent = overlap / (gap + std::copysign(std::hypot(gap, overlap), gap));
      const double cosine = 1 / std::sqrt(1 + tangent * tangent), sine = cosine * tangent;
      for (Index i = 0; i < n; ++i) {
        const double first = a[i], second = b[i];
        a[i] = cosine * first - sine * second;
        b[i] = sine * first + cosine * second;
      }
      squares[p] = dot(a, a, n), squares[q] = dot(b, b, n);
      rotated = true;
    }
  }
  return rotated;
}

}  // namespace

bool graded_eigenpairs(Matrix f, double* values, Matrix vectors) {
  // Columns of descending size need far fewer sweeps.
  for (Index j = 0; j < f.cols; ++j) {
    checkpoint();
    gather_longest_row(f.middle_cols(j, f.cols - j));
    values[j] = dot(f.at(0, j), f.at(0, j), f.rows);
  }
  for (int sweeps = 1; sweep(f, values); ++sweeps) {
    if (sweeps == kMostSweeps) return false;
  }
  for (Index j = 0; j < f.cols; ++j) {
    const double reciprocal = values[j] > 0 ? 1 / std::sqrt(values[j]) : 0;
    for (Index i = 0; i < f.rows; ++i) vectors(i, j) = f(i, j) * reciprocal;
  }
  return true;
}

}  // namespace gramian
