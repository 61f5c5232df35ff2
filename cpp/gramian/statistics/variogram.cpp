#include "gramian/statistics/variogram.hpp"

#include <vector>

#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kMostTasks = 256;
constexpr Index kMostPartialSums = Index{1} << 20;  // bins, over all the tasks
constexpr Index kRun = 512;                         // pairs whose distances are formed at once
// Consecutive pairs add to different copies of a bin, so that they need not wait for each other.
constexpr Index kCopies = 4;
// In widths. The lags of a grid lie on edges, and rounding must not part them between two bins.
constexpr double kOnEdge = 1e-9;

struct Bin {
  double count = 0, distance = 0, squares = 0;
};

using Run = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kRun, 1>;
using Values = Eigen::Map<const Eigen::ArrayXd>;

// Adds the pairs of point i with `count` from j. Those past the cutoff go to one more bin.
void add_run(ConstMatrix coordinates, const double* y, double width, Index bins, Index i, Index j,
             Index count, Bin* sums) {
  Run distance = Run::Zero(count);
  for (Index c = 0; c < coordinates.rows; ++c) {
    distance += ((Values(coordinates.at(c, j), count) - coordinates(c, i)) * (1 / width)).square();
  }
  distance = distance.sqrt();
  const Run place = (distance - kOnEdge).min(static_cast<double>(bins));
  const Run squares = (Values(y + j, count) - y[i]).square();
  for (Index k = 0; k < count; ++k) {
    Bin& bin = sums[static_cast<Index>(place[k]) * kCopies + (k & (kCopies - 1))];
    bin.count += 1;
    bin.distance += distance[k];
    bin.squares += squares[k];
  }
}

}  // namespace

void variogram_sums(ConstMatrix coordinates, const double* y, double width, Matrix out) {
  const Index n = coordinates.cols, bins = out.cols, step = (bins + 1) * kCopies;
  const Index tasks =
      std::clamp<Index>(std::min(ceil_div(n, kRun / 8), kMostPartialSums / step), 1, kMostTasks);
  const double* sorted = coordinates.at(0, 0);
  const double reach = width * (static_cast<double>(bins) + 2 * kOnEdge);
  std::vector<std::vector<Bin>> partial(tasks);
  parallel_for(tasks, (2.0 * coordinates.rows + 20) * n * n, [&](Index task) {
    std::vector<Bin> sums(step);
    for (Index i = task; i < n; i += tasks) {
      const auto is_near = [&](double x) { return x - sorted[i] <= reach; };
      const Index end = std::partition_point(sorted + i, sorted + n, is_near) - sorted;
      for (Index j = i + 1; j < end; j += kRun) {
        add_run(coordinates, y, width, bins, i, j, std::min(kRun, end - j), sums.data());
      }
      checkpoint();
    }
    partial[task] = std::move(sums);
  });
  fill(out, 0);
  for (const std::vector<Bin>& sums : partial) {
    for (Index k = 0; k < bins * kCopies; ++k) {
      out(0, k / kCopies) += sums[k].count;
      out(1, k / kCopies) += sums[k].distance;
      out(2, k / kCopies) += sums[k].squares;
    }
  }
}

}  // namespace gramian
