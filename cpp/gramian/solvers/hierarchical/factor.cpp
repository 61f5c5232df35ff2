#include "gramian/solvers/hierarchical/factor.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/jitter.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/hierarchical/skeleton.hpp"

namespace gramian::hierarchical {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The smallest eigenvalue must be this many times what the dense solver asks for.
constexpr double kEigenvalueMargin = 16;
// The share of a leaf's points that is expected in its skeleton.
constexpr double kLeafRankShare = 0.3;
// A level is tried, even if no gain is expected, while it costs less than this share of the root.
constexpr double kTrialShare = 0.02;
constexpr double kLeastSpacing = 1e-290;  // so that steps far below it are still normal numbers
// A task takes up to this many clusters, as long as that leaves enough tasks.
constexpr Index kClustersInTask = 8, kEnoughTasks = 64;

// Leaves of about `size` points. Each ends at the widest gap nearby, which keeps repeated times
// together and lowers the rank of a rough kernel.
Level split_into_leaves(const double* times, Index n, Index size) {
  const Index count = ceil_div(n, size), slack = n / count / 8;
  Level leaves(count);
  Index first = 0;
  double low = -kInfinity;
  for (Index k = 0; k < count; ++k) {
    Index end = (k + 1) * n / count;
    double high = kInfinity;
    if (end < n) {
      const auto gap = [&](Index i) { return times[i] - times[i - 1]; };
      for (Index i = end - slack, last = end + slack; i <= last; ++i) {
        if (gap(i) > gap(end)) end = i;
      }
      high = times[end - 1] + gap(end) / 2;
    }
    leaves[k].cell = {std::exchange(low, high), high};
    leaves[k].first = first;
    leaves[k].size = end - first;
    first = end;
  }
  return leaves;
}

// `count` parents for the clusters of a level.
Level merged(const Level& below, Index count) {
  const auto total = static_cast<Index>(below.size());
  Level parents(count);
  for (Index k = 0; k < count; ++k) {
    Cluster& parent = parents[k];
    parent.first_child = k * total / count;
    parent.children = (k + 1) * total / count - parent.first_child;
    const Cluster &left = below[parent.first_child],
                  &right = below[parent.first_child + parent.children - 1];
    parent.cell = {left.cell.low, right.cell.high};
    parent.first = left.skeleton_first;
    parent.size = right.skeleton_first + right.rank - parent.first;
  }
  return parents;
}

Index active_points(const Level& level) {
  return level.back().first + level.back().size - level.front().first;
}

// Small blocks hold most of the memory, and fit in the cache whatever their stride.
Index block_stride(Index size) { return size <= kLargestSerial ? size : padded_stride(size); }

[[noreturn]] void refuse_singular() {
  throw NotPositiveDefinite("the matrix is too near to singular to be compressed");
}

}  // namespace

class Factor::Builder {
 public:
  Builder(Factor& factor, const Scope& scope, const double* times, const double* noise)
      : factor_(factor),
        scope_(scope),
        n_(factor.size_),
        times_(times),
        noise_(noise),
        variances_(n_),
        diagonal_(n_),
        reciprocals_(n_),
        active_(n_) {
    gram_diagonal(on_line(factor.kernel_, times, n_), variances_.data());
    for (Index i = 0; i < n_; ++i) diagonal_[i] = (variances_[i] + noise[i]) * (1 + factor.jitter_);
    const auto [least, most] = std::minmax_element(diagonal_.begin(), diagonal_.end());
    if (!std::isfinite(*most)) throw std::invalid_argument("the kernel's variance overflows");
    if (!(*least > 0)) refuse_singular();
    factor.can_flush_ = far_from_subnormal(diagonal_.data(), n_);
    std::iota(active_.begin(), active_.end(), 0);
  }

  void build(const Settings& settings) {
    const auto mode = FloatMode::flushing(factor_.can_flush_);
    std::vector<Level>& levels = factor_.levels_;
    Level level = split_into_leaves(times_, n_, settings.leaf_size);
    const double spacing = std::max((times_[n_ - 1] - times_[0]) / n_, kLeastSpacing);
    double share = kLeafRankShare;
    while (pays_to_compress(level, share, settings)) {
      if (levels.empty()) decay_ = measure_decay(scope_, spacing);
      const Index before = active_points(level);
      add_level(std::move(level), share, settings);
      level = merged(levels.back(), static_cast<Index>(levels.back().size()) / 2);
      // Ranks level off, so the next level should keep a smaller share, though hardly under half.
      share = std::max(0.5, std::pow(static_cast<double>(active_points(level)) / before, 2));
    }
    add_level(levels.empty() ? split_into_leaves(times_, n_, n_) : merged(levels.back(), 1), 0,
              settings);
    for (const double reciprocal : reciprocals_) factor_.logdet_ -= 2 * std::log(reciprocal);
    check_conditioning();
  }

 private:
  // Whether to compress these clusters, to `share` of their points, or else factor them as a whole.
  static bool pays_to_compress(const Level& level, double share, const Settings& settings) {
    const auto count = static_cast<double>(level.size());
    const auto total = static_cast<double>(active_points(level));
    const double whole = total * total * total / 3;
    const double cost = settings.compression_cost * count * std::pow(total / count, 3);
    return count > 1 && cost < whole * std::max(kTrialShare, 1 - share * share * share);
  }

  void add_level(Level level, double share, const Settings& settings) {
    Index doubles = 0;
    for (const Cluster& cluster : level) doubles += cluster.size * block_stride(cluster.size);
    settings.reserve(static_cast<double>(doubles));
    double* next = factor_.blocks_.emplace_back(doubles).data();
    for (Cluster& cluster : level) {
      cluster.block = {next, cluster.size, cluster.size, block_stride(cluster.size)};
      next += cluster.size * cluster.block.row_step;
    }
    const Index start = level.front().first, total = active_points(level);
    std::vector<Index> ordered(total);
    const double flops = 3 * factor_.kernel_->cost() + 10.0 * total / level.size();
    for_clusters(level, flops, [&](const Cluster& each) {
      const Index offset = each.first - start;
      Cluster& cluster = level[&each - level.data()];
      const auto id =
          level.size() > 1 ? compress(cluster, active_.data() + offset, share) : std::nullopt;
      eliminate(cluster, id, active_.data() + offset, ordered.data() + offset);
    });
    active_.clear();
    for (Cluster& cluster : level) {
      cluster.skeleton_first = start + total + static_cast<Index>(active_.size());
      cluster.whitened_first = eliminated_;
      eliminated_ += cluster.redundant();
      const Index* end = ordered.data() + (cluster.first - start) + cluster.size;
      active_.insert(active_.end(), end - cluster.rank, end);
    }
    factor_.levels_.push_back(std::move(level));
  }

  // Columns are scaled to a unit diagonal of K, so that a point with a huge noise is never
  // interpolated from. One common factor then brings the largest correlation back to one.
  std::optional<Interpolative> compress(Cluster& cluster, const Index* points, double share) const {
    const Index size = cluster.size;
    std::vector<double> times(size), scales(size);
    double signal = 0;
    for (Index i = 0; i < size; ++i) {
      times[i] = times_[points[i]];
      signal = std::max(signal, variances_[points[i]] / diagonal_[points[i]]);
    }
    const double boost = 1 / std::sqrt(std::max(signal, kEpsilon * kEpsilon));
    for (Index i = 0; i < size; ++i) scales[i] = boost / std::sqrt(diagonal_[points[i]]);
    OutsideRows outside(scope_, decay_, cluster.cell, times.data(), scales.data(), size);
    auto id = find_skeleton(outside, share * size, decay_.rounding);
    cluster.rank = id ? id->rank() : size;
    return id;
  }

  // Orders the points, assembles the block and factors it.
  void eliminate(Cluster& cluster, const std::optional<Interpolative>& id, const Index* points,
                 Index* ordered) {
    const Index size = cluster.size, e = cluster.redundant();
    std::vector<Index>& position = cluster.position;
    position.assign(size, -1);
    for (Index k = 0; k < cluster.rank; ++k) position[id ? id->skeleton[k] : k] = e + k;
    cluster.times.resize(size);
    for (Index i = 0, next = 0; i < size; ++i) {
      if (position[i] < 0) position[i] = next++;
      ordered[position[i]] = points[i];
      cluster.times[position[i]] = times_[points[i]];
    }
    assemble(cluster, ordered);
    if (id) write_interpolation(cluster, *id, ordered);
    if (cluster.eliminate()) refuse_singular();
    for (Index i = 0; i < e; ++i) reciprocals_[ordered[i]] = cluster.reciprocals[i];
  }

  // The lower triangle: the kernel, but for the children's own blocks or a leaf's diagonal.
  void assemble(const Cluster& cluster, const Index* ordered) const {
    const Matrix block = cluster.block;
    gram_lower(on_line(factor_.kernel_, cluster.times.data(), cluster.size), 0, block);
    for (Index i = 0; i < cluster.size && cluster.children == 0; ++i) {
      block(i, i) = diagonal_[ordered[i]];
    }
    for (Index k = 0; k < cluster.children; ++k) {
      const Cluster& child = factor_.levels_.back()[cluster.first_child + k];
      const Matrix complement = child.corner(child.block);
      cluster.for_corner_of(child, block,
                            [&](Index i, Index j, double& entry) { entry = complement(i, j); });
    }
  }

  // T, in the units of K.
  void write_interpolation(const Cluster& cluster, const Interpolative& id,
                           const Index* ordered) const {
    const Index e = cluster.redundant();
    const Scratch inverse_deviations(cluster.rank);
    for (Index k = 0; k < cluster.rank; ++k) {
      inverse_deviations[k] = 1 / std::sqrt(diagonal_[ordered[e + k]]);
    }
    for (Index i = 0; i < cluster.size; ++i) {
      const Index row = cluster.position[i];
      if (row >= e) continue;
      const double deviation = std::sqrt(diagonal_[ordered[row]]);
      const double* from = &id.interpolation.view(0, i);
      double* to = cluster.t().at(0, row);
      for (Index k = 0; k < cluster.rank; ++k) {
        to[k] = from[k * kLanes] * (deviation * inverse_deviations[k]);
      }
    }
  }

  // The dense solver's test, on a matrix whose diagonal is taken to be larger by the margin.
  void check_conditioning() {
    double noise_share = 1;
    for (Index i = 0; i < n_; ++i) {
      noise_share = std::min(noise_share, noise_[i] / diagonal_[i] + factor_.jitter_);
      diagonal_[i] *= kEigenvalueMargin;
    }
    const auto solve = [&](double* b) {
      const Buffer white(n_), stacked(factor_.stacked_size());
      factor_.whiten({b, n_, 1}, {white.data(), n_, 1});
      factor_.unwhiten({white.data(), n_, 1}, {stacked.data(), stacked.size(), 1});
      std::copy_n(stacked.data(), n_, b);
    };
    if (check_min_eigenvalue(n_, diagonal_.data(), reciprocals_.data(),
                             noise_share / kEigenvalueMargin, solve)) {
      refuse_singular();
    }
  }

  Factor& factor_;
  const Scope& scope_;
  Index n_, eliminated_ = 0;
  const double *times_, *noise_;
  std::vector<double> variances_, diagonal_, reciprocals_;  // (n,) of the kernel, K and the pivots
  std::vector<Index> active_;                               // the points of the level in hand
  Decay decay_{};
};

void for_clusters(const Level& level, double flops, FunctionRef<void(const Cluster&)> task) {
  const auto count = static_cast<Index>(level.size());
  const auto total = static_cast<double>(active_points(level));
  const Index grain = std::clamp<Index>(count / kEnoughTasks, 1, kClustersInTask);
  parallel_ranges(count, grain, flops * total * total / count, [&](Index first, Index size) {
    for (Index k = first; k < first + size; ++k) task(level[k]);
  });
}

Factor::Factor(const Scope& scope, const double* times, const double* noise, Index n, double jitter,
               Settings settings)
    : kernel_(scope.kernels.at(0)), size_(n), jitter_(jitter) {
  Builder(*this, scope, times, noise).build(settings);
}

namespace {

// Calls task(cluster, j, width) for each cluster of a level and each strip of the columns.
void for_strips(const Level& level, Index columns,
                FunctionRef<void(const Cluster&, Index, Index)> task) {
  for_clusters(level, 2.0 * round_up(columns, kLanes) + 16, [&](const Cluster& cluster) {
    parallel_ranges(columns, kBreadth, 1.0 * cluster.size * cluster.size * columns,
                    [&](Index j, Index width) { task(cluster, j, width); });
  });
}

}  // namespace

void Factor::whiten(ConstMatrix b, Matrix out) const {
  const auto mode = FloatMode::flushing(can_flush_);
  const Buffer storage(stacked_size() * b.cols);
  const Matrix stacked(storage.data(), stacked_size(), b.cols);
  for (const Level& level : levels_) {
    const ConstMatrix source = &level == levels_.data() ? b : ConstMatrix(stacked);
    for_strips(level, b.cols, [&](const Cluster& cluster, Index j, Index width) {
      const Index e = cluster.redundant();
      const Scratch packed(Panels::size(cluster.size, width));
      const Panels own = cluster.gather_packed(source.middle_cols(j, width), packed.data());
      cluster.forward(own);
      unpack(own.middle_rows(0, e), out.block(cluster.whitened_first, j, e, width));
      unpack(own.middle_rows(e, cluster.rank),
             stacked.block(cluster.skeleton_first, j, cluster.rank, width));
    });
  }
}

void Factor::unwhiten(ConstMatrix w, Matrix stacked) const {
  const auto mode = FloatMode::flushing(can_flush_);
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    for_strips(*level, w.cols, [&](const Cluster& cluster, Index j, Index width) {
      const Index e = cluster.redundant();
      const Scratch packed(Panels::size(cluster.size, width));
      std::fill_n(packed.data(), Panels::size(cluster.size, width), 0.0);
      const Panels own = Panels::packed(packed.data(), cluster.size, width);
      for (Index c = 0; c < width; c += kLanes) {
        const Matrix panel = own.panel(c);
        copy(w.block(cluster.whitened_first, j + c, e, panel.cols), panel.middle_rows(0, e));
        copy(stacked.block(cluster.skeleton_first, j + c, cluster.rank, panel.cols),
             panel.middle_rows(e, cluster.rank));
      }
      cluster.backward(own);
      cluster.scatter(own, stacked.middle_cols(j, width));
    });
  }
}

}  // namespace gramian::hierarchical
