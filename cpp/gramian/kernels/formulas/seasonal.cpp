#include "gramian/kernels/formulas/seasonal.hpp"

#include <algorithm>
#include <cmath>

#include "gramian/kernels/formulas/circle.hpp"
#include "gramian/kernels/maps/direction.hpp"
#include "gramian/runtime/lanes.hpp"

namespace gramian {
namespace {

class Seasonal final : public Node {
 public:
  explicit Seasonal(const LeafSpec& spec)
      : Node(spec.layout),
        season_(spec.term, spec.values),
        column_(spec.columns.at(0)),
        parameter_(spec.first),
        time_(spec.layout.features),
        period_slot_(spec.layout.claim_slot()),
        decay_slot_(spec.layout.claim_slot()),
        coordinate_slot_(spec.layout.claim_slot()) {
    spec.layout.features += 3;
  }

  void derive_features(double* panel) const override {
    double* times = panel + time_ * kLanes;
    for (Index lane = 0; lane < kLanes; ++lane)
      times[lane] = (*season_.clock)(panel[column_.x * kLanes + lane]);
    embed_on_circle(times, season_.period, times + kLanes);
  }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    const double frequency = 2 * kPi / season_.period;
    for_vectors(pairs.rows, [&](Index k) {
      const Index r = k / kLanes, v = k % kLanes / kWidth;
      const Vec c1 = pairs.left(r, time_ + 1, v), s1 = pairs.left(r, time_ + 2, v);
      const Vec c2 = pairs.right(r, time_ + 1, v), s2 = pairs.right(r, time_ + 2, v);
      // The sine s1 c2 - c1 s2 is written so that it is exactly odd in the pair.
      const Vec sine = fnma(c1 - c2, s1 + s2, (s1 - s2) * (c1 + c2)) * 0.5;
      const Vec cosine = fnma(fma(c1 - c2, c1 - c2, (s1 - s2) * (s1 - s2)), 0.5, 1.0);
      const Sums sums = keep ? sum<true>(cosine, sine) : sum<false>(cosine, sine);
      (sums.value * amplitude_).store(values + k);
      if (!keep) return;
      const Vec slope = sums.by_angle * frequency;
      const Vec gap = pairs.left(r, time_, v) - pairs.right(r, time_, v);
      (slope * gap).store(tape + period_slot_ + k);
      sums.by_decay.store(tape + decay_slot_ + k);
      slope.store(tape + coordinate_slot_ + k);
    });
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    for (Index i = 0; i < 2 && sums.by_parameter != nullptr; ++i) {
      add_row_sums(pairs.rows, amplitude_, sums.by_parameter + (parameter_ + i) * kLanes,
                   rows_of(weights), rows_of(tape + (i == 0 ? period_slot_ : decay_slot_)));
    }
    column_.pull_back(pairs, amplitude_, rows_of(weights), rows_of(tape + coordinate_slot_), sums);
  }

 private:
  struct Sums {
    Vec value = 0.0, by_decay = 0.0;
    Vec by_angle = 0.0;  // negated
  };

  // Reaches each multiple of the angle by repeated rotation, whose error grows only linearly.
  template <bool WithDerivatives>
  GRAMIAN_INLINE Sums sum(Vec cosine, Vec sine) const {
    Sums sums;
    Vec c = cosine, s = sine;
    Index reached = 1;
    for (const auto& [order, share, by_decay] : season_.harmonics) {
      for (; reached < order; ++reached) {
        const Vec next = fnma(s, sine, c * cosine);
        s = fma(c, sine, s * cosine), c = next;
      }
      sums.value = fma(c, share, sums.value);
      if constexpr (WithDerivatives) {
        sums.by_decay = fma(c, share * by_decay, sums.by_decay);
        sums.by_angle = fma(s, share * static_cast<double>(order), sums.by_angle);
      }
    }
    return sums;
  }

  Season season_;
  Direction column_;
  Index parameter_;
  Index time_;  // the feature that holds the clock's time; its cosine and sine are the next two
  Index period_slot_, decay_slot_, coordinate_slot_;
};

}  // namespace

Clock::Clock(const double* table, const double* end) {
  for (; table + 1 < end; table += 2) changes_.push_back(table[0]), offsets_.push_back(table[1]);
}

double Clock::operator()(double time) const {
  const auto next_change = std::upper_bound(changes_.begin(), changes_.end(), time);
  return time + offsets_[next_change - changes_.begin()];
}

Vec Clock::operator()(Vec times) const {
  if (changes_.empty()) return times;
  double lanes[kWidth];
  for (Index lane = 0; lane < kWidth; ++lane) lanes[lane] = (*this)(doubles(&times)[lane]);
  return Vec::load(lanes);
}

Season::Season(const Term& term, const double* values) : period(values[0]) {
  const std::vector<double>& constants = term.constants;
  const double decay = values[1], lowest = constants.at(1);
  const auto count = static_cast<Index>(constants[0]);
  double total = 0, weighted = 0;
  for (Index i = 1; i <= count; ++i) {
    const double exponent = std::max(-decay * std::log(constants.at(i) / lowest), -700.0);
    harmonics.push_back({static_cast<Index>(constants[i]), std::exp(exponent), exponent});
    total += harmonics.back().share, weighted += harmonics.back().share * exponent;
  }
  for (Harmonic& harmonic : harmonics)
    harmonic.share /= total, harmonic.by_decay -= weighted / total;
  clock =
      std::make_shared<Clock>(constants.data() + 1 + count, constants.data() + constants.size());
}

NodePointer make_seasonal(const LeafSpec& spec) { return std::make_unique<Seasonal>(spec); }

}  // namespace gramian
