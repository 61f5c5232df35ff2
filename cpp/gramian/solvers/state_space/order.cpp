// A recursive bucket sort, with buckets of equal width. It is linear for any smooth density of
// times, and a comparison sort takes over where the buckets fail to part them.
#include "gramian/solvers/state_space/order.hpp"

#include <cmath>
#include <utility>
#include <vector>

#include "gramian/runtime/parallel.hpp"

namespace gramian::state_space {
namespace {

constexpr Index kMostInserted = 24, kMostBuckets = 4096, kMostLevels = 6;

struct Buckets {
  double low, scale;
  Index count;

  Buckets(const double* times, Index n, Index wanted) : count(wanted) {
    const Eigen::Map<const Eigen::ArrayXd> all(times, n);
    low = all.minCoeff();
    scale = static_cast<double>(count - 1) / (all.maxCoeff() - low);
  }
  bool separate() const { return scale > 0 && std::isfinite(scale); }
  Index operator()(double time) const { return static_cast<Index>((time - low) * scale); }
};

void insertion_sort(double* times, Index* order, Index n) {
  for (Index i = 1; i < n; ++i) {
    const double time = times[i];
    const Index source = order[i];
    Index k = i;
    for (; k > 0 && time < times[k - 1]; --k) times[k] = times[k - 1], order[k] = order[k - 1];
    times[k] = time, order[k] = source;
  }
}

void comparison_sort(double* times, Index* order, Index n) {
  std::vector<std::pair<double, Index>> pairs(n);
  for (Index i = 0; i < n; ++i) pairs[i] = {times[i], order[i]};
  std::sort(pairs.begin(), pairs.end());
  for (Index i = 0; i < n; ++i) times[i] = pairs[i].first, order[i] = pairs[i].second;
}

// Writes the times as they ascend, and their `sources` in that order. If `sources` is null, each
// time's source is its position.
void bucket_sort(const double* times, const Index* sources, Index n, double* sorted, Index* order,
                 Index depth) {
  const bool large = n > kMostBuckets;
  const Buckets bucket(times, n, large ? std::min(2 + n / 2048, kMostBuckets / 8) : 2 * n);
  const auto put = [&](Index i, Index place) {
    sorted[place] = times[i], order[place] = sources != nullptr ? sources[i] : i;
  };
  if (depth == kMostLevels || !bucket.separate()) {
    for (Index i = 0; i < n; ++i) put(i, i);
    return comparison_sort(sorted, order, n);
  }
  // Each part of the times has its own share of each bucket.
  const Index grain = std::max<Index>(1 << 16, n / 64), parts = ceil_div(n, grain);
  std::vector<Index> ends(parts * bucket.count);
  const auto for_times = [&](const auto& body) {
    parallel_ranges(n, grain, 50.0 * n, [&](Index first, Index count) {
      Index* part_ends = &ends[first / grain * bucket.count];
      for (Index i = first; i < first + count; ++i) body(i, part_ends[bucket(times[i])]++);
    });
  };
  for_times([](Index, Index) {});
  std::vector<std::pair<Index, Index>> large_buckets;
  for (Index b = 0, total = 0; b < bucket.count; ++b) {
    const Index first = total;
    for (Index k = b; k < parts * bucket.count; k += bucket.count)
      total += std::exchange(ends[k], total);
    if (total - first > kMostInserted) large_buckets.emplace_back(first, total - first);
  }
  for_times(put);
  parallel_for(static_cast<Index>(large_buckets.size()), 300.0 * n, [&](Index k) {
    const auto [first, count] = large_buckets[k];
    if (std::is_sorted(sorted + first, sorted + first + count)) return;
    const std::vector<double> unsorted(sorted + first, sorted + first + count);
    const std::vector<Index> from(order + first, order + first + count);
    bucket_sort(unsorted.data(), from.data(), count, sorted + first, order + first, depth + 1);
  });
  insertion_sort(sorted, order, n);
}

}  // namespace

void sort_times(const double* times, Index n, double* sorted, Index* order) {
  if (n > 0) bucket_sort(times, nullptr, n, sorted, order, 0);
}

}  // namespace gramian::state_space
