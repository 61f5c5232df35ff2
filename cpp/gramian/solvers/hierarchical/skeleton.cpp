#include "gramian/solvers/hierarchical/skeleton.hpp"

#include "gramian/runtime/parallel.hpp"

namespace gramian::hierarchical {
namespace {

// benchmarks/tuning/hierarchical.py reports the time and the error that these give.
// The factorisation stops at this multiple of the kernel's rounding...
constexpr double kTruncation = 1.5;
// ...and an unseen row may miss by this multiple of the tolerance that results.
constexpr double kAllowance = 8;
// The size of the first check, beside the sample that it checks. It grows with each failure.
constexpr double kFirstCheck = 0.33;
constexpr double kLargestCheck = 2;
constexpr double kGrowth = 1.5;
constexpr int kMostRounds = 24;
// The most rows that are factored at first.
constexpr double kSketchPerColumn = 1.25;
constexpr Index kSketchMargin = 16;

// A CountSketch of a tall sample: sums of its rows with pseudo-random signs, which span the same
// space and are quicker to factor.
Packed sketched(Packed sample) {
  const Panels from = sample.view;
  const auto rows = static_cast<Index>(kSketchPerColumn * from.cols) + kSketchMargin;
  if (from.rows <= rows) return sample;
  Packed sketch(rows, from.cols);
  copy_panels(from, sketch.view);
  std::minstd_rand random(static_cast<unsigned>(from.rows));
  for (Index i = rows; i < from.rows; ++i) {
    const Vec sign = random() < std::minstd_rand::modulus / 2 ? -1.0 : 1.0;
    for (Index j = 0; j < round_up(from.cols, kLanes); j += kWidth) {
      (Vec::load(&from(i, j)) * sign).add_to(&sketch.view(i % rows, j));
    }
  }
  return sketch;
}

// R stands for all the rows that were factored, since it has the same inner products of columns.
Packed with_rows(const Interpolative& id, Panels rows, const std::vector<Index>& chosen) {
  const Index r = id.rank(), added = static_cast<Index>(chosen.size());
  Packed stacked(r + added, rows.cols);
  copy_panels(id.triangle.view, stacked.view.middle_rows(0, r));
  for (Index i = 0; i < added; ++i) {
    copy_panels(rows.middle_rows(chosen[i], 1), stacked.view.middle_rows(r + i, 1));
  }
  return stacked;
}

std::vector<Index> missed_rows(const Interpolative& id, Panels rows) {
  const Scratch errors(rows.rows);
  interpolation_errors(id, rows, errors.data());
  std::vector<Index> missed;
  for (Index i = 0; i < rows.rows; ++i) {
    if (!(errors[i] <= kAllowance * id.tolerance)) missed.push_back(i);
  }
  return missed;
}

}  // namespace

std::optional<Interpolative> find_skeleton(OutsideRows& outside, double expected_rank,
                                           double rounding) {
  Packed sample = sketched(outside.draw(expected_rank, 1));
  const Index columns = sample.view.cols;
  double effort = kFirstCheck;
  for (int round = 0; round < kMostRounds; ++round) {
    Interpolative id = decompose(sample.view, kTruncation * rounding);
    if (id.rank() == columns) break;
    const Packed unseen = outside.draw(std::max<double>(expected_rank, id.rank()), effort);
    const std::vector<Index> missed = missed_rows(id, unseen.view);
    if (missed.empty()) return id;
    checkpoint();
    sample = with_rows(id, unseen.view, missed);
    effort = std::min(kGrowth * effort, kLargestCheck);
  }
  return std::nullopt;
}

}  // namespace gramian::hierarchical
