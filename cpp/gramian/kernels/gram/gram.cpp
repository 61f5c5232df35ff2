#include "gramian/kernels/gram/gram.hpp"

#include <stdexcept>

#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kTaskEdge = 256;  // the edge of a task
constexpr Index kBlockEdge = 64;  // and of what is written at once, in runs of several cache lines
constexpr Index kRowRange = 2048;
constexpr Index kDiagonalBlock = 256;

enum class Part { kWhole, kLower, kMirrored };

// out = the rows of k(x, y) from `first`.
void fill_tiles(const Points& x, const Points& y, Index first, Part part, Matrix out) {
  const GramView view(x, y, first, out.rows);
  const Index edge = std::max(out.rows, out.cols) > 2 * kTaskEdge ? kTaskEdge : kBlockEdge;
  const Index tile_rows = ceil_div(out.rows, edge), tile_cols = ceil_div(out.cols, edge);
  const double flops = x.kernel().cost() * out.rows * out.cols / (part == Part::kWhole ? 1 : 2);
  parallel_for(tile_rows * tile_cols, flops, [&](Index task) {
    // Threads that start far apart do not fault on the same fresh pages.
    const Index top = first + (tile_rows - 1 - task % tile_rows) * edge,
                left = task / tile_rows * edge;
    const Index bottom = std::min(first + out.rows, top + edge);
    const Scratch values(kBlockEdge * kBlockEdge);
    for (Index i = top; i < bottom; i += kBlockEdge) {
      const Index end = std::min(bottom, i + kBlockEdge), right = std::min(out.cols, left + edge);
      for (Index j = left, width = 0; j < right; j += width) {
        // Across the diagonal each panel starts at a row of its own.
        const bool below = part == Part::kWhole || j + kBlockEdge <= i;
        const Index start = below ? i : std::max(i, j);
        if (start >= end) break;
        width = std::min(below ? kBlockEdge : kLanes, right - j);
        const Panels block = Panels::packed(values.data(), end - start, width);
        view.block(start, j, block);
        unpack(block, out.block(start - first, j, block.rows, width));
        if (part == Part::kMirrored)
          unpack(block, out.block(j, start, width, block.rows).transposed());
      }
    }
  });
}

void fill_rows(const Points& x, const Points& y, Index first, Matrix out) {
  const GramView view(x, y, first, out.rows);
  const double flops = x.kernel().cost() * out.rows * out.cols;
  parallel_ranges(out.cols, kRowRange, flops, [&](Index j, Index count) {
    double values[kRowRange];
    for (Index i = 0; i < out.rows; ++i) {
      if (out.col_step == 1) {
        view.row(first + i, j, count, out.at(i, j));
      } else {
        view.row(first + i, j, count, values);
        for (Index c = 0; c < count; ++c) out(i, j + c) = values[c];
      }
    }
  });
}

// Calls use(first, count, pairs, tape), perhaps threaded, for each block of the diagonal.
void for_diagonal(const Points& x, Wanted wanted,
                  FunctionRef<void(Index, Index, const Pairs&, double*)> use) {
  const Kernel& kernel = x.kernel();
  CustomTables tables(kernel, wanted, round_up(x.size(), kLanes));
  tables.fill_diagonal(x);
  parallel_ranges(x.size(), kDiagonalBlock, kernel.cost() * x.size(),
                  [&](Index first, Index count) {
                    Pairs pairs = diagonal_pairs(x, first, count);
                    tables.attach(pairs, first, kLanes);
                    const Scratch tape(kernel.tape_size());
                    use(first, count, pairs, tape.data());
                  });
}

}  // namespace

Pairs diagonal_pairs(const Points& x, Index first, Index count) {
  Pairs pairs;
  pairs.rows = ceil_div(count, kLanes);
  pairs.zipped = true;
  for (Index r = 0; r < pairs.rows; ++r) pairs.a[r] = pairs.b[r] = x.point(first + r * kLanes);
  return pairs;
}

GramView::GramView(const Points& x, const Points& y, Index first, Index count, Wanted wanted)
    : x_(x),
      y_(y),
      first_(first),
      table_step_(round_up(y.size(), kLanes)),
      tables_(x.kernel(), wanted, count * table_step_) {
  const Chosen columns{y, 0, y.size()};
  const bool square = &x == &y && count == y.size();
  tables_.fill({x, first, count}, square ? nullptr : &columns,
               [&](ConstMatrix answer, double* table) {
                 copy(answer, {table, count, y.size(), table_step_});
                 fill({table + y.size(), count, table_step_ - y.size(), table_step_}, 0);
               });
}

Pairs GramView::panel_pairs(Index i, Index rows, Index j) const {
  Pairs pairs;
  pairs.rows = rows;
  pairs.shared_panel = true;
  const double* panel = y_.point(j);
  for (Index r = 0; r < rows; ++r) {
    pairs.a[r] = x_.point(i + r);
    pairs.b[r] = panel;
  }
  tables_.attach(pairs, (i - first_) * table_step_ + j, table_step_);
  return pairs;
}

void GramView::block(Index i, Index j, Panels out) const {
  const Scratch tape(kernel().tape_size());
  for (Index r = 0; r < out.rows; r += kBatch) {
    for (Index c = 0; c < out.cols; c += kLanes) {
      kernel().evaluate(panel_pairs(i + r, std::min(kBatch, out.rows - r), j + c), tape.data(),
                        out.at(r, c));
    }
  }
}

void GramView::row(Index i, Index j, Index count, double* out) const {
  const Scratch tape(kernel().tape_size());
  alignas(64) double values[kBatch * kLanes];
  for (Index c = 0; c < count; c += kBatch * kLanes) {
    const Index size = std::min(kBatch * kLanes, count - c);
    Pairs pairs = panel_pairs(i, 1, j + c);
    pairs.rows = ceil_div(size, kLanes);
    pairs.table_step = kLanes;
    pairs.shared_panel = false;
    for (Index r = 1; r < pairs.rows; ++r) {
      pairs.a[r] = pairs.a[0];
      pairs.b[r] = y_.point(j + c + r * kLanes);
    }
    kernel().evaluate(pairs, tape.data(), values);
    std::copy_n(values, size, out + c);
  }
}

void GramView::pull_back(Index i, Index count, Index j, const double* weights,
                         Sensitivity sums) const {
  const Scratch tape(kernel().tape_size());
  for (Index r = 0; r < count; r += kBatch) {
    kernel().pull_back(panel_pairs(i + r, std::min(kBatch, count - r), j), tape.data(),
                       weights + r * kLanes, sums);
  }
}

void GramView::pull_back_strip(Index j, Panels weights, double* gradient) const {
  const Index count = kernel().parameter_count() * kLanes;
  const Scratch lanes(count);
  std::fill_n(lanes.data(), count, 0.0);
  for (Index c = 0; c < weights.cols; c += kLanes) {
    pull_back(0, weights.rows, j + c, weights.at(0, c), {lanes.data(), nullptr});
  }
  for (Index k = 0; k < count; ++k) gradient[k / kLanes] += lanes[k];
}

void gram(const Points& x, const Points& y, Matrix out) {
  if (out.rows < kLanes) {
    fill_rows(x, y, 0, out);
  } else if (out.cols < kLanes) {
    fill_rows(y, x, 0, out.transposed());
  } else {
    fill_tiles(x, y, 0, Part::kWhole, out);
  }
}

void gram_symmetric(const Points& x, Matrix out) { fill_tiles(x, x, 0, Part::kMirrored, out); }

void gram_lower(const Points& x, Index first, Matrix out) {
  out.rows < kLanes ? fill_rows(x, x, first, out) : fill_tiles(x, x, first, Part::kLower, out);
}

void gram_diagonal(const Points& x, double* out) {
  for_diagonal(x, Wanted::kValues, [&](Index first, Index count, const Pairs& pairs, double* tape) {
    alignas(64) double values[kDiagonalBlock];
    x.kernel().evaluate(pairs, tape, values);
    std::copy_n(values, count, out + first);
  });
  if (!all_finite(out, x.size())) {
    throw std::invalid_argument("the kernel's variance overflows float64 at one of the points");
  }
}

void gram_pull_back(const Points& x, ConstMatrix weights, double* gradient) {
  const GramView view(x, x, Wanted::kByParameters);
  const Scratch packed(x.size() * kLanes);
  for (Index j = 0; j < x.size(); j += kLanes) {
    const ConstMatrix columns = weights.middle_cols(j, std::min(kLanes, x.size() - j));
    view.pull_back_strip(j, pack(columns, packed.data()), gradient);
    checkpoint();
  }
}

void diagonal_pull_back(const Points& x, const double* weights, double* gradient) {
  const Index size = x.kernel().parameter_count() * kLanes;
  std::vector<double> sums(ceil_div(x.size(), kDiagonalBlock) * size);
  for_diagonal(x, Wanted::kByParameters,
               [&](Index first, Index count, const Pairs& pairs, double* tape) {
                 alignas(64) double padded[kDiagonalBlock] = {};
                 std::copy_n(weights + first, count, padded);
                 x.kernel().pull_back(pairs, tape, padded,
                                      {sums.data() + first / kDiagonalBlock * size, nullptr});
               });
  for (std::size_t k = 0; k < sums.size(); ++k) gradient[k % size / kLanes] += sums[k];
}

// No value exceeds the larger of its two variances. Those of a Custom function are checked anyway.
void refuse_overflow(const Points& x) {
  if (!x.kernel().functions().empty()) return;
  const Scratch variances(x.size());
  gram_diagonal(x, variances.data());
}

Pivoted select_points(const Points& x, PivotRule rule) {
  std::vector<double> diagonal(x.size());
  gram_diagonal(x, diagonal.data());
  return pivoted_cholesky(
      diagonal, [&](Index j, double* out) { fill_rows(x, x, j, {out, 1, x.size()}); }, rule);
}

}  // namespace gramian
