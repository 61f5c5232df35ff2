#include "gramian/solvers/hierarchical/outside.hpp"

#include <cmath>

#include "gramian/kernels/gram/gram.hpp"

namespace gramian::hierarchical {
namespace {

// A correlation below this is out of reach.
constexpr double kNegligible = kEpsilon / 64;
constexpr double kProbesPerOctave = 16;
// The reach is this many times the farthest distance at which a probe found anything.
constexpr double kReachMargin = 2;
// Most of the rank comes from within this share of the reach and, unless the kernel oscillates,
// from within this many widths of the cluster.
constexpr double kBulkOfReach = 0.4;
constexpr double kBulkInWidths = 2;
// Sharper peaks than this take more samples, in proportion.
constexpr double kPlainSharpness = 2;
constexpr Index kRoundingProbes = 48;
// A larger estimate is a feature of the kernel that the probes did not resolve.
constexpr double kMostRounding = 1024 * kEpsilon;

// On each side: samples for each factor of e in distance, and for each unit of the expected rank.
constexpr double kPerLogDistance = 1.0;
constexpr double kLogPerRank = 0.5;
constexpr double kBulkPerRank = 0.75;
// The derivatives at this many times are summed, with random signs, into one row a parameter.
constexpr Index kGroup = 8;
// Those rows are reproduced to rounding divided by this.
constexpr double kDerivativeWeight = 1e-2;

double oversampling(const Scope& scope) { return std::max(1.0, scope.sharpness / kPlainSharpness); }

// 1 / sqrt(k(x, x)), or zero where there is no variance.
std::vector<double> inverse_deviations(const Points& x) {
  std::vector<double> result(x.size());
  gram_diagonal(x, result.data());
  for (double& entry : result) entry = entry > 0 ? 1 / std::sqrt(entry) : 0;
  return result;
}

// The correlations of the first time with each of them.
std::vector<double> correlations(const KernelPointer& kernel, const std::vector<double>& times) {
  const Points x = on_line(kernel, times.data(), static_cast<Index>(times.size()));
  const std::vector<double> scales = inverse_deviations(x);
  std::vector<double> result(times.size());
  GramView(x, x).row(0, 0, x.size(), result.data());
  for (Index i = 0; i < x.size(); ++i) result[i] = result[i] * scales[0] * scales[i];
  return result;
}

// Scans from the far end inwards, an octave at a time. It looks from both ends of the domain, since
// a term that is multiplied by a linear kernel may vanish at one of them.
double find_reach(const KernelPointer& kernel, const Scope& scope, double shortest) {
  const auto probes = static_cast<Index>(kProbesPerOctave * oversampling(scope));
  const Interval domain = scope.domain;
  std::vector<double> times(probes + 1);
  double reach = domain.high - domain.low;
  while (reach > shortest) {
    double farthest = 0;
    for (const double direction : {1.0, -1.0}) {
      times[0] = direction > 0 ? domain.low : domain.high;
      for (Index i = 0; i < probes; ++i) {
        // Uneven steps, which no period can divide.
        times[i + 1] = times[0] + direction * reach * std::exp2(-static_cast<double>(i) / probes);
      }
      const std::vector<double> found = correlations(kernel, times);
      for (Index i = 0; i < probes; ++i) {
        if (std::abs(found[i + 1]) < kNegligible) continue;
        farthest = std::max(farthest, std::abs(times[i + 1] - times[0]));
      }
    }
    if (farthest > 0) return kReachMargin * farthest;
    reach /= 2;
  }
  return kReachMargin * shortest;
}

// Fourth differences over steps so small that they hold nothing but rounding (More and Wild, 2011).
double find_rounding(const KernelPointer& kernel, double shortest, double reach) {
  constexpr double kDifference[] = {1, -4, 6, -4, 1}, kItsVariance = 70, kUnitsInStep = 1021;
  constexpr Index kTerms = 5;
  std::vector<double> times{0.0};
  const double low = std::log2(shortest), high = std::log2(reach);
  for (Index probe = 0; probe < kRoundingProbes; ++probe) {
    // Whole multiples of a power of two, so that the steps are exactly even.
    const double level = low + (high - low) * (probe + 0.5) / kRoundingProbes;
    const double unit = std::exp2(std::floor(level) - 51);
    const double start = std::floor(std::exp2(level) / unit);
    for (Index k = 0; k < kTerms; ++k) times.push_back((start + k * kUnitsInStep) * unit);
  }
  const std::vector<double> found = correlations(kernel, times);
  double largest = 0;
  for (Index probe = 0; probe < kRoundingProbes; ++probe) {
    const double* values = &found[1 + probe * kTerms];
    double difference = 0;
    for (Index k = 0; k < kTerms; ++k) difference += kDifference[k] * (values[k] - values[0]);
    largest = std::max(largest, std::abs(difference));
  }
  return largest / std::sqrt(kItsVariance);
}

// Scales each row to kDerivativeWeight, if its entries are larger than one: the derivative by a
// period grows with the distance, and so does its rounding.
void weigh_derivatives(Panels rows) {
  for (Index i = 0; i < rows.rows; ++i) {
    const auto for_row = [&](const auto& visit) {
      for (Index j = 0; j < round_up(rows.cols, kLanes); j += kWidth) visit(&rows(i, j));
    };
    Vec largest = 1.0;
    for_row([&](const double* at) { largest = max(largest, abs(Vec::load(at))); });
    double lanes[kWidth];
    largest.store(lanes);
    const Vec weight = kDerivativeWeight / *std::max_element(lanes, lanes + kWidth);
    for_row([&](double* at) { (Vec::load(at) * weight).store(at); });
  }
}

}  // namespace

Decay measure_decay(const Scope& scope, double shortest) {
  Decay decay{0, kEpsilon};
  for (const KernelPointer& kernel : scope.kernels) {
    const double reach = find_reach(kernel, scope, shortest);
    decay.reach = std::max(decay.reach, reach);
    if (!(reach > shortest)) continue;
    decay.rounding =
        std::clamp(find_rounding(kernel, shortest, reach), decay.rounding, kMostRounding);
  }
  return decay;
}

OutsideRows::OutsideRows(const Scope& scope, Decay decay, Interval cell, const double* times,
                         const double* scales, Index count)
    : scope_(scope), scales_(round_up(count, kLanes)), random_(static_cast<unsigned>(count)) {
  std::copy_n(scales, count, scales_.data());
  for (const KernelPointer& kernel : scope.kernels)
    inside_.push_back(on_line(kernel, times, count));
  const auto [first, last] = std::minmax_element(times, times + count);
  double bulk = kBulkOfReach * decay.reach;
  if (scope.sharpness == 0) bulk = std::min(bulk, kBulkInWidths * (*last - *first));
  const auto add_side = [&](double edge, double direction, double room) {
    double gap = decay.reach, nearest = decay.reach;
    for (Index i = 0; i < count; ++i) {
      const double distance = direction * (edge - times[i]);
      gap = std::min(gap, distance);
      if (distance > 0) nearest = std::min(nearest, distance);
    }
    const double extent = std::min(decay.reach - gap, room);
    if (extent < 0 || gap >= decay.reach) return;
    sides_.push_back({edge, direction, nearest, extent, std::min(extent, bulk)});
  };
  add_side(cell.low, -1, cell.low - scope.domain.low);
  add_side(cell.high, 1, scope.domain.high - cell.high);
}

// Two stratified samples. One is even in the logarithm of the distance, which suits a kernel that
// is singular at zero or has several scales. The other is even in its square root, as Chebyshev
// nodes are near an end, and covers the bulk.
void OutsideRows::add_times(const Side& side, double rank, double effort,
                            std::vector<double>& times) {
  const auto add = [&](double wanted, const auto& distance_at) {
    const auto count = static_cast<Index>(std::ceil(wanted * effort * oversampling(scope_)));
    for (Index i = 0; i < count; ++i) {
      const double distance = std::max(distance_at((i + uniform()) / count), 0.0);
      times.push_back(side.edge + side.direction * distance);
    }
  };
  if (fresh_) times.push_back(side.edge);
  const double start = std::log(side.nearest), range = std::log(side.nearest + side.extent) - start;
  add(kPerLogDistance * range + kLogPerRank * rank,
      [&](double share) { return std::exp(start + share * range) - side.nearest; });
  add(kBulkPerRank * rank, [&](double share) { return share * share * side.bulk; });
}

Packed OutsideRows::draw(double rank, double effort) {
  std::vector<double> times;
  for (const Side& side : sides_) add_times(side, rank, effort, times);
  fresh_ = false;
  const auto count = static_cast<Index>(times.size());
  const Index groups = ceil_div(count, kGroup), kernels = static_cast<Index>(inside_.size());
  // Each group takes times from all distances.
  std::vector<double> dealt;
  dealt.reserve(count);
  for (Index group = 0; group < groups; ++group) {
    for (Index i = group; i < count; i += groups) dealt.push_back(times[i]);
  }
  const Index sums = groups * scope_.kernels[0]->parameter_count();
  Packed rows(kernels * count + sums, inside_[0].size());
  for (Index k = 0; k < kernels && count > 0; ++k) {
    fill_values(on_line(scope_.kernels[k], dealt.data(), count), inside_[k],
                rows.view.middle_rows(k * count, count),
                rows.view.middle_rows(kernels * count, k == 0 ? sums : 0));
  }
  return rows;
}

// The derivatives, if they have any rows, are those of each group in turn by each parameter.
void OutsideRows::fill_values(const Points& outside, const Points& inside, Panels values,
                              Panels derivatives) {
  const Kernel& kernel = inside.kernel();
  const Index count = outside.size(), parameters = kernel.parameter_count();
  const std::vector<double> deviations = inverse_deviations(outside);
  const Scratch tape(kernel.tape_size()), signs(count);
  for (Index i = 0; i < count; ++i) signs[i] = uniform() < 0.5 ? -1 : 1;
  const GramView view(outside, inside);
  const Index step = derivatives.rows > 0 ? kGroup : kBatch;
  for (Index j = 0; j < values.cols; j += kLanes) {
    if (derivatives.rows > 0) std::fill_n(derivatives.at(0, j), derivatives.rows * kLanes, 0.0);
    for (Index i = 0; i < count; i += step) {
      const Pairs pairs = view.panel_pairs(i, std::min(step, count - i), j);
      const double* found = kernel.record(pairs, tape.data());
      double* out = values.at(i, j);
      alignas(64) double weights[kBatch * kLanes];
      for_vectors(pairs.rows, [&](Index k) {
        const Index row = i + k / kLanes;
        const Vec scale = Vec::load(&scales_[j + k % kLanes]) * deviations[row];
        (Vec::load(found + k) * scale).store(out + k);
        (scale * signs[row]).store(weights + k);
      });
      if (derivatives.rows == 0) continue;
      kernel.pull_back_again(pairs, tape.data(), weights,
                             {derivatives.at(i / kGroup * parameters, j), nullptr});
    }
  }
  weigh_derivatives(derivatives);
}

}  // namespace gramian::hierarchical
