#include "gramian/kernels/gram/input_gradients.hpp"

#include <numeric>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// With more columns of weights than this, it pays to form the derivatives and multiply them.
constexpr Index kFewColumns = 24;
constexpr Index kFormedAtOnce = 4096;             // rows of a panel
constexpr Index kCustomEntries = Index{1} << 22;  // that a Custom function is asked for at once

// Sums by coordinate, (d, kLanes), for each of several columns of weights.
class GradientSums {
 public:
  GradientSums(const Kernel& kernel, Index columns)
      : kernel_(kernel),
        step_(kernel.dimension() * kLanes),
        tape_(kernel.tape_size()),
        sums_(columns * step_) {
    std::fill_n(sums_.data(), columns * step_, 0.0);
  }

  // Adds to the sums of the columns [first, end) with the weights from weigh(column, out).
  template <class Weigh>
  void add(const Pairs& pairs, Index first, Index end, const Weigh& weigh) {
    alignas(64) double weights[kBatch * kLanes];
    for (Index c = first; c < end; ++c) {
      weigh(c, weights);
      const Sensitivity to{nullptr, of(c)};
      c == first ? kernel_.pull_back(pairs, tape_.data(), weights, to)
                 : kernel_.pull_back_again(pairs, tape_.data(), weights, to);
    }
  }

  double* of(Index column) const { return sums_.data() + column * step_; }
  // (count, d): the first lanes.
  ConstMatrix lanes(Index column, Index count) const {
    return {of(column), count, kernel_.dimension(), 1, kLanes};
  }

 private:
  const Kernel& kernel_;
  Index step_;
  Scratch tape_, sums_;
};

// One query fills every lane, and is paired with a whole panel of x in each row.
void one_query(const Points& x, const Points& q, ConstMatrix shared, ConstMatrix per_query,
               Matrix by_shared, Matrix by_per_query) {
  const Index n = x.size(), c = shared.cols;
  GradientSums sums(x.kernel(), c + per_query.cols);
  Pairs pairs;
  pairs.zipped = true;
  for (Index i = 0; i < n; i += kBatch * kLanes) {
    const Index count = std::min(kBatch * kLanes, n - i);
    pairs.rows = ceil_div(count, kLanes);
    for (Index r = 0; r < pairs.rows; ++r) {
      pairs.a[r] = x.point(i + r * kLanes);
      pairs.b[r] = q.point(0);
    }
    sums.add(pairs, 0, c + per_query.cols, [&](Index column, double* weights) {
      const ConstMatrix given = column < c ? shared.middle_cols(column, 1) : per_query;
      for (Index k = 0; k < count; ++k) weights[k] = given(i + k, 0);
      std::fill(weights + count, weights + pairs.rows * kLanes, 0.0);
    });
  }
  for (Index column = 0; column < c + per_query.cols; ++column) {
    for (Index j = 0; j < by_shared.rows; ++j) {
      const double* lanes = sums.of(column) + j * kLanes;
      (column < c ? by_shared(j, column) : by_per_query(0, j)) =
          std::accumulate(lanes, lanes + kLanes, 0.0);
    }
  }
}

// The panel of queries at j is paired with one point of x in each row. Results begin at that query.
void one_panel(const Points& x, const GramView& view, Index j, Index count, ConstMatrix shared,
               ConstMatrix per_query, Matrix by_shared, Matrix by_per_query) {
  const Index n = x.size(), d = x.kernel().dimension(), c = shared.cols;
  const Index summed = c <= kFewColumns ? c : 0, end = c + (per_query.cols > 0 ? 1 : 0);
  GradientSums sums(x.kernel(), end);
  for (Index i = 0; i < n; i += kBatch) {
    const Index rows = std::min(kBatch, n - i);
    sums.add(view.panel_pairs(i, rows, j), c - summed, end, [&](Index column, double* weights) {
      if (column == c) return void(pack(per_query.block(i, j, rows, count), weights));
      for (Index r = 0; r < rows; ++r)
        std::fill_n(weights + r * kLanes, kLanes, shared(i + r, column));
    });
  }
  const Index height = std::clamp<Index>(kFormedAtOnce / d, 1, kBatch);
  for (Index i = 0; i < n && summed < c; i += height) {
    const Index rows = std::min(height, n - i);
    GradientSums formed(x.kernel(), rows);
    for (Index r = 0; r < rows; ++r) {
      formed.add(view.panel_pairs(i + r, 1, j), r, r + 1,
                 [](Index, double* ones) { std::fill_n(ones, kLanes, 1.0); });
    }
    multiply(shared.middle_rows(i, rows).transposed(),
             Panels::over({formed.of(0), rows, d * kLanes}),
             Panels::over({sums.of(0), c, d * kLanes}), Update::kAdd);
  }
  for (Index column = 0; column < c; ++column) {
    copy(sums.lanes(column, count),
         {by_shared.at(0, column), count, d, d * by_shared.row_step, by_shared.row_step});
  }
  if (end > c) copy(sums.lanes(c, count), by_per_query.middle_rows(0, count));
}

}  // namespace

void weighted_input_gradients(const Points& x, ConstMatrix q, ConstMatrix shared,
                              ConstMatrix per_query, Matrix by_shared, Matrix by_per_query) {
  const Index m = q.rows, d = q.cols;
  const bool is_custom = !x.kernel().functions().empty();
  const double flops = (x.kernel().cost() + (3.0 * d + 10) * (shared.cols + 1)) * x.size() * m;
  const auto from = [&](Index j) {
    return by_per_query.middle_rows(per_query.cols > 0 ? j : 0, 0);
  };
  if (m <= kFewQueries && !is_custom) {
    return parallel_for(m, flops, [&](Index j) {
      one_query(x, Points(x.shared_kernel(), q.middle_rows(j, 1)), shared,
                per_query.cols > 0 ? per_query.middle_cols(j, 1) : per_query,
                by_shared.middle_rows(j * d, d), from(j));
    });
  }
  const Index step = is_custom ? std::max(kLanes, kCustomEntries / (x.size() * d + 1)) : m;
  for (Index first = 0; first < m; first += step) {
    const Index size = std::min(step, m - first);
    const Points queries(x.shared_kernel(), q.middle_rows(first, size));
    const GramView view(x, queries, Wanted::kByCoordinates);
    const ConstMatrix weights = per_query.cols > 0 ? per_query.middle_cols(first, size) : per_query;
    parallel_ranges(size, kLanes, flops, [&](Index j, Index count) {
      one_panel(x, view, j, count, shared, weights,
                by_shared.middle_rows((first + j) * d, count * d), from(first + j));
    });
  }
}

// By symmetry, twice the derivative by one of the two arguments.
void diagonal_input_gradients(const Points& q, Matrix out) {
  CustomTables tables(q.kernel(), Wanted::kByCoordinates, round_up(q.size(), kLanes));
  tables.fill_diagonal(q);
  parallel_ranges(
      q.size(), 32 * kLanes, 10 * q.kernel().cost() * q.size(), [&](Index first, Index size) {
        for (Index j = first; j < first + size; j += kLanes) {
          const Index count = std::min(kLanes, q.size() - j);
          GradientSums sums(q.kernel(), 1);
          Pairs pairs = diagonal_pairs(q, j, count);
          tables.attach(pairs, j, kLanes);
          sums.add(pairs, 0, 1, [](Index, double* twos) { std::fill_n(twos, kLanes, 2.0); });
          copy(sums.lanes(0, count), out.middle_rows(j, count));
        }
      });
}

}  // namespace gramian
