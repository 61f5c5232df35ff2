#include "gramian/solvers/hierarchical/predict.hpp"

#include <numeric>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/cholesky.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::hierarchical {
namespace {

// The sorted queries [first, first + count), which lie in the cell of one cluster.
struct Run {
  const Cluster& cluster;
  Index first, count;
};

template <class Visit>
void for_runs(const Level& level, const double* q, Index m, const Visit& visit) {
  for (Index first = 0, end = 0; first < m; first = end) {
    const Cluster& cluster =
        *std::partition_point(level.begin(), level.end(),
                              [&](const Cluster& each) { return each.cell.high <= q[first]; });
    end = std::lower_bound(q + first, q + m, cluster.cell.high) - q;
    visit(Run{cluster, first, end - first});
  }
}

// The columns k* of at most kBreadth queries, or their derivatives by the query, on the way up.
class Columns {
 public:
  Columns(const Factor& factor, const KernelPointer& kernel, const double* q, Index m, bool derived)
      : factor_(factor), kernel_(kernel), q_(q), derived_(derived), carried_(m) {}

  // Adds a cluster's share of k*^T alpha to `sums`, unless that has no columns. Then, if asked,
  // returns its rows of F^-1 k*, which last until the next call. Levels must be taken in turn.
  Panels step(Index depth, const Run& run, ConstMatrix alpha, Matrix sums, bool whiten) {
    const Cluster& cluster = run.cluster;
    if (const Index needed = Panels::size(cluster.size, run.count); storage_.size() < needed) {
      storage_ = Buffer(needed);
    }
    const Panels b = Panels::packed(storage_.data(), cluster.size, run.count);
    evaluate(run, b);
    // The child that holds a query has already accounted for its own points.
    for_own_child(depth, run, b, [](Index, Index, double& entry) { entry = 0; });
    if (sums.cols > 0) add_products(cluster, b, alpha, sums.middle_rows(run.first, run.count));
    if (!whiten) return b.middle_rows(0, 0);
    for_own_child(depth, run, b, [&](Index j, Index i, double& entry) { entry = carried_[j][i]; });
    cluster.forward(b);
    for (Index j = 0; j < run.count; ++j) {
      std::vector<double>& carried = carried_[run.first + j];
      carried.resize(cluster.rank);
      const double* column = &b(cluster.redundant(), j);
      for (Index i = 0; i < cluster.rank; ++i) carried[i] = column[i * kLanes];
    }
    return b.middle_rows(0, cluster.redundant());
  }

 private:
  void evaluate(const Run& run, Panels b) const {
    const Points x = on_line(kernel_, run.cluster.times.data(), b.rows);
    const Points queries = on_line(kernel_, q_ + run.first, run.count);
    const GramView view(x, queries);
    if (!derived_) return view.block(0, 0, b);
    // The kernel reads one coordinate, so the sum over all of them is the derivative by that one.
    const Index d = kernel_->dimension();
    const Scratch tape(kernel_->tape_size()), sums(d * kLanes), ones(kLanes);
    std::fill_n(ones.data(), kLanes, 1.0);
    for (Index j = 0; j < b.cols; j += kLanes) {
      Pairs pairs = view.panel_pairs(0, 1, j);
      for (Index i = 0; i < b.rows; ++i) {
        pairs.a[0] = x.point(i);
        std::fill_n(sums.data(), d * kLanes, 0.0);
        kernel_->pull_back(pairs, tape.data(), ones.data(), {nullptr, sums.data()});
        std::fill_n(b.at(i, j), kLanes, 0.0);
        for_vectors(d, [&](Index k) { Vec::load(&sums[k]).add_to(b.at(i, j) + k % kLanes); });
      }
    }
  }

  // Calls visit(query, i, entry) for point i of the skeleton of the child that holds each query.
  template <class Visit>
  void for_own_child(Index depth, const Run& run, Panels b, const Visit& visit) const {
    if (depth == 0) return;
    const Cluster* child = &factor_.levels()[depth - 1][run.cluster.first_child];
    for (Index j = 0; j < run.count; ++j) {
      while (child->cell.high <= q_[run.first + j]) ++child;
      const Index* at = run.cluster.positions_of(*child);
      double* column = &b(0, j);
      for (Index i = 0; i < child->rank; ++i) visit(run.first + j, i, column[at[i] * kLanes]);
    }
  }

  static void add_products(const Cluster& cluster, Panels b, ConstMatrix stacked, Matrix sums) {
    const Scratch storage(cluster.size * sums.cols), found(Panels::size(sums.cols, b.cols));
    const Matrix alpha(storage.data(), cluster.size, sums.cols);
    cluster.gather(stacked, alpha);
    const Panels products = Panels::packed(found.data(), sums.cols, b.cols);
    multiply(alpha.transposed(), b, products, Update::kSet);
    for (Index j = 0; j < b.cols; ++j) {
      for (Index c = 0; c < sums.cols; ++c) sums(j, c) += products(c, j);
    }
  }

  const Factor& factor_;
  const KernelPointer& kernel_;
  const double* q_;
  bool derived_;
  std::vector<std::vector<double>> carried_;  // each query's right-hand side for the next level
  Buffer storage_;
};

// Calls task(first, count), threaded, for blocks of at most kBreadth of the m queries.
void for_blocks(const Factor& factor, Index m, FunctionRef<void(Index, Index)> task) {
  const auto mode = FloatMode::flushing(factor.can_flush());
  double flops = 0;
  for (const Level& level : factor.levels()) {
    flops += (factor.kernel()->cost() + 2.0 * level[0].size) * level[0].size * m;
  }
  parallel_ranges(m, solve_width(kDepth, m), flops, task);
}

template <class Visit>
void for_path(const Factor& factor, const double* q, Index m, const Visit& visit) {
  for (Index depth = 0; depth < static_cast<Index>(factor.levels().size()); ++depth) {
    for_runs(factor.levels()[depth], q, m, [&](const Run& run) { visit(depth, run); });
  }
}

// For each level, a matrix whose row j begins with the part of F^-1 k* in query j's cluster.
struct Whitened {
  std::vector<Buffer> storage;
  std::vector<Matrix> levels;

  Whitened(const Factor& factor, const double* q, Index m) {
    for (const Level& level : factor.levels()) {
      const Index width = largest(level, &Cluster::size);
      levels.emplace_back(storage.emplace_back(m * width).data(), m, width);
    }
    const Matrix none(nullptr, 0, 0);
    for_blocks(factor, m, [&](Index first, Index count) {
      Columns columns(factor, factor.kernel(), q + first, count, false);
      for_path(factor, q + first, count, [&](Index depth, const Run& run) {
        const Panels w = columns.step(depth, run, none, none, true);
        unpack(w, levels[depth].block(first + run.first, 0, run.count, w.rows).transposed());
      });
    });
  }
};

}  // namespace

void predict(const Factor& factor, const KernelPointer& kernel, const double* q, ConstMatrix alpha,
             Matrix means, double* variances) {
  fill(means, 0);
  for_blocks(factor, means.rows, [&](Index first, Index count) {
    double explained[kBreadth] = {}, squares[kBreadth], prior[kBreadth];
    gram_diagonal(on_line(kernel, q + first, count), prior);
    Columns columns(factor, kernel, q + first, count, false);
    for_path(factor, q + first, count, [&](Index depth, const Run& run) {
      const Matrix sums = means.middle_rows(first, count);
      column_squares(columns.step(depth, run, alpha, sums, variances != nullptr), squares);
      for (Index j = 0; j < run.count; ++j) explained[run.first + j] += squares[j];
    });
    for (Index j = 0; j < count && variances != nullptr; ++j) {
      variances[first + j] = std::max(prior[j] - explained[j], 0.0);
    }
  });
}

void input_gradients(const Factor& factor, const double* q, ConstMatrix alpha, Matrix of_means,
                     double* of_variances) {
  fill(of_means, 0);
  const Matrix none(nullptr, 0, 0);
  for_blocks(factor, of_means.rows, [&](Index first, Index count) {
    Columns values(factor, factor.kernel(), q + first, count, false);
    Columns derivatives(factor, factor.kernel(), q + first, count, true);
    if (of_variances != nullptr) std::fill_n(of_variances + first, count, 0.0);
    for_path(factor, q + first, count, [&](Index depth, const Run& run) {
      const Matrix sums = of_means.middle_rows(first, count);
      const Panels dw = derivatives.step(depth, run, alpha, sums, of_variances != nullptr);
      if (of_variances == nullptr) return;
      const Panels w = values.step(depth, run, none, none, true);
      for (Index j = 0; j < run.count; j += kLanes) {
        double dots[kLanes];
        column_dots(w.panel(j), dw.panel(j), dots);
        double* own = of_variances + first + run.first + j;
        for (Index k = 0; k < w.panel(j).cols; ++k) own[k] -= 2 * dots[k];
      }
    });
  });
}

void covariance(const Factor& factor, const double* q, const double* q2, Matrix out) {
  const bool same = q2 == nullptr;
  const Points rows = on_line(factor.kernel(), q, out.rows);
  same ? gram_symmetric(rows, out) : gram(rows, on_line(factor.kernel(), q2, out.cols), out);
  const Whitened left(factor, q, out.rows), other(factor, q2, same ? 0 : out.cols);
  const Whitened& right = same ? left : other;
  const double* columns = same ? q : q2;
  const auto mode = FloatMode::flushing(factor.can_flush());
  for_path(factor, q, out.rows, [&](Index depth, const Run& run) {
    const Interval cell = run.cluster.cell;
    const Index first = std::lower_bound(columns, columns + out.cols, cell.low) - columns;
    const Index count = std::lower_bound(columns, columns + out.cols, cell.high) - columns - first;
    const Index e = run.cluster.redundant();
    multiply(left.levels[depth].block(run.first, 0, run.count, e),
             right.levels[depth].block(first, 0, count, e).transposed(),
             out.block(run.first, first, run.count, count), Update::kSubtract, same ? 0 : kWhole);
  });
  if (same) mirror_lower(out);
}

}  // namespace gramian::hierarchical
