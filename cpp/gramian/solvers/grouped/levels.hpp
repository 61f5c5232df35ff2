// Rows sorted by their level, and the dense algebra of one level, whose matrices are often tiny.
#pragma once

#include <optional>
#include <vector>

#include "gramian/linalg/cholesky.hpp"
#include "gramian/linalg/product.hpp"

namespace gramian::grouped {

// A partition of rows into levels 0, 1, ... Within a level the rows keep their order.
class Levels {
 public:
  // There are at least `fewest` levels, of which any may be empty.
  Levels(const Index* level_of_row, Index rows, Index fewest);

  Index count() const { return static_cast<Index>(starts_.size()) - 1; }
  Index total_rows() const { return static_cast<Index>(order_.size()); }
  // How many rows the earlier levels have.
  Index start(Index level) const { return starts_[level]; }
  Index size(Index level) const { return starts_[level + 1] - starts_[level]; }
  const Index* rows(Index level) const { return order_.data() + starts_[level]; }
  Index level_of(Index row) const { return level_of_[row]; }
  // The position of a row within its level.
  Index place_of(Index row) const { return place_of_[row]; }

  // Copies the level's rows of `all` to the rows of `part`, and back.
  void gather(Index level, ConstMatrix all, Matrix part) const;
  void scatter(Index level, ConstMatrix part, Matrix all, Update update) const;

 private:
  std::vector<Index> level_of_, place_of_, order_, starts_;
};

// A temporary matrix, under the rules of Scratch. A tiny one lies on the stack.
class Temporary : public Matrix {
 public:
  Temporary(Index height, Index width) : Matrix(nullptr, height, width) {
    data = height * width <= kTiny ? tiny_ : scratch_.emplace(height * width).data();
  }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;

 private:
  static constexpr Index kTiny = 128;
  alignas(64) double tiny_[kTiny];
  std::optional<Scratch> scratch_;
};

// `count` levels are shared among tasks in ranges of this many.
inline Index level_grain(Index count) { return count / 128 + 1; }

// Calls body(level) for each of `count` levels, threaded.
void for_levels(Index count, double flops, FunctionRef<void(Index)> body);

// `multiply`, without its packing where that would cost more than the arithmetic.
void product(ConstMatrix a, ConstMatrix b, Matrix c, Update update);

// b = L^-1 b (kLower) or L^-T b (kUpper), for a lower triangle with contiguous rows.
void solve_triangular(ConstMatrix l, Matrix b, Solve which);

// The compressed rows of a sparse matrix.
struct SparseView {
  const double* values;
  const Index *columns, *starts;
};

// out[i] = row i of `left` times the dense `middle` times row i of `right`, for i < rows.
void row_forms(Index rows, SparseView left, ConstMatrix middle, SparseView right, double* out);

}  // namespace gramian::grouped
