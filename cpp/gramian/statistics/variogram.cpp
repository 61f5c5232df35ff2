#include "gramian/statistics/variogram.hpp"

#include <cmath>
#include <vector>

#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kMostTasks = 256;
constexpr Index kMostPartialSums = Index{1} << 20;  // bins, over all the tasks
constexpr Index kRun = 512;                         // pairs whose distances are formed at once
// Consecutive pairs add to different copies of a bin, so that they need not wait for each other.
constexpr Index kCopies = 4;
// In widths or radians. The lags of a grid lie on edges, where rounding must not part them.
constexpr double kOnEdge = 1e-9;

struct Bin {
  double count = 0, distance = 0, squares = 0;
};

using Run = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kRun, 1>;
using Values = Eigen::Map<const Eigen::ArrayXd>;

// For the pairs of point i with `count` from j: positive if a pair lies outside the sector.
Run outside_sector(ConstMatrix coordinates, Sector sector, double width, Index i, Index j,
                   Index count) {
  const auto combined = [&](Index c, double sign) -> Run {
    return (Values(coordinates.at(c, j), count) + sign * coordinates(c, i)) * (1 / width);
  };
  Run east = combined(0, -1), north = combined(1, -1);
  if (coordinates.rows == 3) {  // both components then have the same spare factor
    const Run x = combined(0, 1), y = combined(1, 1), z = combined(2, 1);
    east = x * north - y * east;
    north = combined(2, -1) * (x.square() + y.square() + z.square()).sqrt();
  }
  const double cosine = std::cos(sector.angle), sine = std::sin(sector.angle);
  const double edge = sector.tolerance + kOnEdge;
  return (north * cosine - east * sine).abs() * std::cos(edge) -
         (east * cosine + north * sine).abs() * std::sin(edge);
}

// Adds the pairs of point i with `count` from j. Those that do not count go to one more bin.
void add_run(ConstMatrix coordinates, const double* y, double width, std::optional<Sector> sector,
             Index bins, Index i, Index j, Index count, Bin* sums) {
  Run distance = Run::Zero(count);
  for (Index c = 0; c < coordinates.rows; ++c) {
    distance += ((Values(coordinates.at(c, j), count) - coordinates(c, i)) * (1 / width)).square();
  }
  distance = distance.sqrt();
  const auto spare_bin = static_cast<double>(bins);
  Run place = (distance - kOnEdge).min(spare_bin);
  if (sector) {
    place = (outside_sector(coordinates, *sector, width, i, j, count) > 0).select(spare_bin, place);
  }
  const Run squares = (Values(y + j, count) - y[i]).square();
  for (Index k = 0; k < count; ++k) {
    Bin& bin = sums[static_cast<Index>(place[k]) * kCopies + (k & (kCopies - 1))];
    bin.count += 1;
    bin.distance += distance[k];
    bin.squares += squares[k];
  }
}

}  // namespace

void variogram_sums(ConstMatrix coordinates, Index sorted_row, const double* y, double width,
                    std::optional<Sector> sector, Matrix out) {
  const Index n = coordinates.cols, bins = out.cols, step = (bins + 1) * kCopies;
  const Index tasks =
      std::clamp<Index>(std::min(ceil_div(n, kRun / 8), kMostPartialSums / step), 1, kMostTasks);
  const double* sorted = coordinates.at(sorted_row, 0);
  const double reach = width * (static_cast<double>(bins) + 2 * kOnEdge);
  std::vector<std::vector<Bin>> partial(tasks);
  parallel_for(tasks, (2.0 * coordinates.rows + 20) * n * n, [&](Index task) {
    std::vector<Bin> sums(step);
    for (Index i = task; i < n; i += tasks) {
      const auto is_near = [&](double x) { return x - sorted[i] <= reach; };
      const Index end = std::partition_point(sorted + i, sorted + n, is_near) - sorted;
      for (Index j = i + 1; j < end; j += kRun) {
        add_run(coordinates, y, width, sector, bins, i, j, std::min(kRun, end - j), sums.data());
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
