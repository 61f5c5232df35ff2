// Gram matrices: the ways in which pairs are gathered from two sets of points.
#pragma once

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/kernels/gram/custom_tables.hpp"
#include "gramian/linalg/pivoted.hpp"

namespace gramian {

// The diagonal of k(x, x): row r pairs the panel at first + r kLanes with itself.
Pairs diagonal_pairs(const Points& x, Index first, Index count);

// The matrix k(x, y), or its rows [first, first + count), whose parts any thread may ask for.
// Make it on the calling thread: that is where the functions of Custom leaves run, once, for all
// of it and for the derivatives that are `wanted`. Columns j are multiples of kLanes.
class GramView {
 public:
  GramView(const Points& x, const Points& y, Wanted wanted = Wanted::kValues)
      : GramView(x, y, 0, x.size(), wanted) {}
  GramView(const Points& x, const Points& y, Index first, Index count,
           Wanted wanted = Wanted::kValues);

  const Kernel& kernel() const { return x_.kernel(); }

  // The packed block whose corner is (i, j).
  void block(Index i, Index j, Panels out) const;
  // `count` entries of row i from column j.
  void row(Index i, Index j, Index count, double* out) const;
  // For the panel at column j, adds the sum over `count` rows from i of weights (count, kLanes)
  // times derivatives.
  void pull_back(Index i, Index count, Index j, const double* weights, Sensitivity sums) const;
  // The same for all rows of the packed columns from j, added to gradient (parameters,).
  void pull_back_strip(Index j, Panels weights, double* gradient) const;
  // At most kBatch rows from i, in the panel at column j.
  Pairs panel_pairs(Index i, Index rows, Index j) const;

 private:
  const Points& x_;
  const Points& y_;
  Index first_, table_step_;
  CustomTables tables_;
};

// out (x, y) = k(x, y).
void gram(const Points& x, const Points& y, Matrix out);
// out (x, x) = k(x, x), exactly symmetric, from one triangle.
void gram_symmetric(const Points& x, Matrix out);
// The rows [first, first + out.rows) of k(x, x), at least as far as the diagonal.
void gram_lower(const Points& x, Index first, Matrix out);
// out (x,) = k(x[i], x[i]).
void gram_diagonal(const Points& x, double* out);
// Throws std::invalid_argument, as gram_diagonal does, if a value of the kernel could overflow.
void refuse_overflow(const Points& x);
// Adds to `gradient` that of the sum of weights(i, j) k(x[i], x[j]), by the logarithm of each
// parameter.
void gram_pull_back(const Points& x, ConstMatrix weights, double* gradient);
// The same for the sum of weights[i] k(x[i], x[i]).
void diagonal_pull_back(const Points& x, const double* weights, double* gradient);

// Pivoted Cholesky of k(x, x), which is never formed.
Pivoted select_points(const Points& x, PivotRule rule);

}  // namespace gramian
