// A Cholesky factor that can be solved with, inverted by blocks, and extended by bordering.
#pragma once

#include <memory>
#include <vector>

#include "gramian/linalg/jitter.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/memory.hpp"

namespace gramian {

// Writes the lower triangle of a matrix. It is called again for each rung of the ladder, which
// saves keeping a copy.
using FillLower = FunctionRef<void(Matrix)>;

// Factors in place: L L^T = K + jitter diag(K), and returns the jitter. An all-zero row of K
// gives a zero row of L and a zero reciprocal.
//   l (n, n), reciprocals (n,)   results; entries above the diagonal are left undefined
//   scale (n,) or null           takes the place of diag(K) in the jitter
double factor_jittered(FillLower fill, Ladder ladder, const double* scale, Matrix l,
                       double* reciprocals);

// The colouring transform: out (k, n) = z (k, n) L^T, for that factor of the symmetric c.
void colour(ConstMatrix z, ConstMatrix c, const double* scale, Matrix out);

enum class Solve { kLower, kUpper, kBoth };

// Immutable. L is held as block rows, which an extended factor shares with its parent.
class Cholesky {
 public:
  // Writes the rows [first, first + rows.rows) of K, up to the diagonal, without their noise.
  using FillRows = FunctionRef<void(Index first, Matrix rows)>;

  Cholesky() = default;
  // Views a factor (contiguous rows) that must outlive this object.
  explicit Cholesky(ConstMatrix l);

  // The factor of K + diag(noise) for n rows in all, whose leading rows are this factor's. They
  // are kept unless the jitter has to rise.
  Cholesky extended(Index n, FillRows fill, const double* noise, Ladder ladder) const;

  Index size() const { return static_cast<Index>(reciprocals_.size()); }
  double jitter() const { return jitter_; }
  // Of the rows that are not all zero.
  double logdet() const;
  // Whether numbers of the size of K and its inverse are far from being subnormal.
  bool can_flush() const { return can_flush_; }

  // On this thread, with the trailing triangle that has as many rows as the packed b.
  void solve(Panels b, Solve which) const;
  // Threaded, for b (n,) and b (n, c).
  void solve(double* b, Solve which) const;
  void solve(Matrix b, Solve which) const;

  // Calls use(j, block), threaded, with the packed rows j... of the columns j... of L^-1
  // (kLower) or K^-1 (kBoth), for j = 0, inverse_width(), 2 inverse_width(), ...
  void for_inverse_blocks(Solve which, FunctionRef<void(Index, Panels)> use) const;
  Index inverse_width() const;

  void copy_to(Matrix l) const;

 private:
  struct BlockRow {
    std::shared_ptr<Buffer> storage;
    ConstMatrix rows;  // (count, end()), up to the diagonal
    Index first() const { return rows.cols - rows.rows; }
    Index end() const { return rows.cols; }
  };

  Breakdown append(const Cholesky& head, Index n, FillRows fill, const double* noise, Ladder ladder,
                   Matrix rows);
  Matrix add_block_row(Index first, Index end);
  template <class Part, class Subtract>
  void substitute(Index top, Solve which, const Part& part, const Subtract& subtract) const;

  std::vector<BlockRow> block_rows_;
  std::vector<double> reciprocals_;
  std::vector<double> diagonal_;  // of K, with noise and jitter
  double jitter_ = 0;
  bool can_flush_ = false;
};

// How many of `total` columns one task should solve for, against a triangle of n rows.
Index solve_width(Index n, Index total);

}  // namespace gramian
