// The Gram matrix of one term of a kernel, which is zero between the levels of some rows.
//
// Within a level of b rows it is Z Z^T, for the (b, r) features Z of a pivoted Cholesky factor that
// is exact to rounding. L (r, r) holds the rows of Z at the pivots, so that any point x has the
// features L^-1 k(pivots, x). A level may instead be kept whole: every row is then a pivot, and Z
// and L count as the identity.
//
// An array "in the pattern of Z" holds a (b, r) matrix for each level in turn.
#pragma once

#include <memory>

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/linalg/pivoted.hpp"
#include "gramian/solvers/grouped/levels.hpp"

namespace gramian::grouped {

using LevelsPointer = std::shared_ptr<const Levels>;

// Points and their levels. A level beyond those of the data is one that the data do not have.
struct Queries {
  ConstMatrix points;
  const Levels& levels;
};

class LevelGram {
 public:
  // The pivots also explain the `extra` points. A `max_rank` of zero keeps every level whole.
  LevelGram(const KernelPointer& kernel, ConstMatrix x, LevelsPointer levels, const Queries& extra,
            PivotRule rule);

  const Kernel& kernel() const { return points_.kernel(); }
  const Levels& levels() const { return *levels_; }
  bool is_whole() const { return is_whole_; }
  // Whether no level needed more pivots than the rule allows.
  bool finished() const { return finished_; }

  // The features of all levels are numbered in turn.
  Index features() const { return first_feature_.back(); }
  Index first_feature(Index level) const { return first_feature_[level]; }
  Index rank(Index level) const { return first_feature_[level + 1] - first_feature_[level]; }
  // The size of an array in the pattern of Z, and where a row of the data starts in it.
  Index entries() const { return first_entry_.back(); }
  Index entry_of(Index row) const {
    const Index level = levels_->level_of(row);
    return first_entry_[level] + levels_->place_of(row) * rank(level);
  }
  // Z, or the kernel's own values if the levels are whole.
  const double* values() const { return values_.data(); }
  // The share of its variance that the level's last pivot had left. One if all rows are pivots.
  double last_share(Index level) const { return last_share_[level]; }

  // out (features, c) = Z^T r, and r (n, c) updated by Z u. Not for whole levels.
  void project(ConstMatrix r, Matrix out) const;
  void expand(ConstMatrix u, Matrix r, Update update) const;

  // Adds to `gradient` (parameters,) half the sum of (alpha alpha^T - weight P) times each
  // derivative of the matrix, entry by entry. `solved` is P Z in the pattern of Z.
  void pull_back(ConstMatrix alpha, double weight, const double* solved, double* gradient) const;
  // out (n, parameters) = each derivative of the matrix times v (n,).
  void derivative_products(const double* v, Matrix out) const;

  // Writes the features of query i to the columns of `out` from starts[i]: in one row or, with
  // `slopes`, their derivatives by each coordinate in a row for each.
  void query_features(const Queries& queries, const Index* starts, bool slopes, Matrix out) const;

 private:
  // The features, pivots and L of a range of levels, while their sizes are still unknown.
  struct Compressed {
    std::vector<double> features, triangles;
    std::vector<Index> pivots;
    bool finished = true;
  };

  void keep_whole();
  void compress(PivotRule rule);
  void compress_level(Index level, const double* diagonal, PivotRule rule, Compressed& out);
  void number_features();
  double flops(double per_entry) const;
  ConstMatrix of_level(const double* pattern, Index level) const {
    return {pattern + first_entry_[level], levels_->size(level), rank(level)};
  }
  ConstMatrix triangle(Index level) const {
    return {triangles_.data() + first_triangle_[level], rank(level), rank(level)};
  }
  // The position among `points_` of the level's pivot j.
  Index pivot(Index level, Index j) const {
    return is_whole_ ? first_point_[level] + j : pivots_[first_feature_[level] + j];
  }
  // b (r, c) = L^-1 b or L^-T b.
  void solve(Index level, Matrix b, Solve which) const {
    if (!is_whole_) solve_triangular(triangle(level), b, which);
  }

  LevelsPointer levels_;
  std::vector<Index> first_point_;  // of each level: its rows, and then its extra points
  Points points_;
  bool is_whole_, finished_ = true;
  std::vector<Index> first_feature_, first_entry_, first_triangle_, pivots_;
  std::vector<double> triangles_, last_share_;
  Buffer values_;
};

}  // namespace gramian::grouped
