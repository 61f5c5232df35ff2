// Views of matrices, and copies between their layouts.
#pragma once

#include "gramian/runtime/simd.hpp"

namespace gramian {

// A matrix with any strides.
template <class T>
struct Strided {
  T* data;
  Index rows, cols;
  Index row_step, col_step;

  Strided(T* first, Index height, Index width, Index down, Index across = 1)
      : data(first), rows(height), cols(width), row_step(down), col_step(across) {}
  Strided(T* first, Index height, Index width) : Strided(first, height, width, width) {}
  template <class U>
  Strided(const Strided<U>& other)
      : Strided(other.data, other.rows, other.cols, other.row_step, other.col_step) {}

  T* at(Index i, Index j = 0) const { return data + i * row_step + j * col_step; }
  T& operator()(Index i, Index j) const { return *at(i, j); }
  Strided block(Index i, Index j, Index height, Index width) const {
    return {at(i, j), height, width, row_step, col_step};
  }
  Strided middle_rows(Index i, Index height) const { return block(i, 0, height, cols); }
  Strided middle_cols(Index j, Index width) const { return block(0, j, rows, width); }
  Strided transposed() const { return {data, cols, rows, col_step, row_step}; }
};

using Matrix = Strided<double>;
using ConstMatrix = Strided<const double>;

// A matrix seen as panels of kLanes adjacent columns. It is "packed" when each panel is
// contiguous and the last one is padded to full width, so that whole rows of it can be read.
struct Panels {
  double* data;
  Index rows, cols;
  Index row_step, panel_step;

  static Index size(Index rows, Index cols) { return rows * round_up(cols, kLanes); }
  static Panels packed(double* data, Index rows, Index cols) {
    return {data, rows, cols, kLanes, rows * kLanes};
  }
  // Not packed, so only fit to receive a product. The rows of `matrix` must be contiguous.
  static Panels over(Matrix matrix) {
    return {matrix.data, matrix.rows, matrix.cols, matrix.row_step, kLanes};
  }

  // The row i of the panel that starts at column j.
  double* at(Index i, Index j) const { return data + i * row_step + j / kLanes * panel_step; }
  double& operator()(Index i, Index j) const { return at(i, j)[j % kLanes]; }
  Matrix panel(Index j) const { return {at(0, j), rows, std::min(kLanes, cols - j), row_step}; }
  Panels middle_rows(Index i, Index height) const {
    return {at(i, 0), height, cols, row_step, panel_step};
  }
  Panels middle_cols(Index j, Index width) const {
    return {at(0, j), rows, width, row_step, panel_step};
  }
  Panels rows_reversed() const { return {at(rows - 1, 0), rows, cols, -row_step, panel_step}; }
};

bool all_finite(const double* values, Index count);
void copy(ConstMatrix from, Matrix to);
void fill(Matrix to, double value);
// Copies into packed panels at `to`, padded with zeros.
Panels pack(ConstMatrix from, double* to);
void unpack(Panels from, Matrix to);
// Sets the entries above the diagonal to those below it, or to zero.
void mirror_lower(Matrix a);
void zero_upper(Matrix a);

}  // namespace gramian
