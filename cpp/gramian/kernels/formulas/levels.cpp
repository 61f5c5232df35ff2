#include "gramian/kernels/formulas/levels.hpp"

#include <array>
#include <map>
#include <stdexcept>

#include "gramian/kernels/formulas/feature_sums.hpp"
#include "gramian/kernels/maps/direction.hpp"

namespace gramian {
namespace {

Mask differ(const Pairs& pairs, Index r, Index feature, Index v) {
  const Vec a = pairs.left(r, feature, v), b = pairs.right(r, feature, v);
  return (a < b) | (b < a);
}

// Each point looks up its row of W once, so that a pair costs a dot product.
class Table final : public Node {
 public:
  explicit Table(const LeafSpec& spec)
      : Node(spec.layout),
        column_(spec.columns.at(0).x),
        level_feature_(spec.layout.features++),
        is_new_feature_(spec.layout.features++),
        first_(spec.first),
        entries_(spec.values, spec.values + spec.term.parameters) {
    const std::vector<double>& constants = spec.term.constants;
    const auto rank = static_cast<Index>(constants.at(0));
    for (Index c = 0; c < rank; ++c) factors_.push_back({spec.layout.features++});
    for (Index level = 0; level + 1 < static_cast<Index>(constants.size()); ++level) {
      levels_.emplace(constants[level + 1], level);
      starts_.push_back(starts_.back() + std::min(level + 1, rank));
    }
    if (starts_.back() != spec.term.parameters) {
      throw std::invalid_argument("a table's parameters do not match its levels");
    }
    derive_new_level();
  }

  void derive_features(double* panel) const override {
    for (Index lane = 0; lane < kLanes; ++lane) {
      const auto found = levels_.find(panel[column_ * kLanes + lane]);
      panel[is_new_feature_ * kLanes + lane] = found == levels_.end() ? 1.0 : 0.0;
      if (found == levels_.end()) {
        panel[level_feature_ * kLanes + lane] = -1;
        for (const Factor& each : factors_) panel[each.feature * kLanes + lane] = each.of_new_level;
        continue;
      }
      const Index level = found->second;
      panel[level_feature_ * kLanes + lane] = static_cast<double>(level);
      Index entry = starts_[level];
      for (const Factor& each : factors_) {
        panel[each.feature * kLanes + lane] = entry < starts_[level + 1] ? entries_[entry++] : 0.0;
      }
    }
  }

  void forward(const Pairs& pairs, double*, bool, double* values) const override {
    const auto add = [](const Factor&, Vec a, Vec b, Vec sum) { return fma(a, b, sum); };
    const Vec amplitude = amplitude_;
    sum_over_features(pairs, 0, pairs.rows, factors_, add,
                      [=](Index k, Vec sum) { (sum * amplitude).store(values + k); });
    for (Index r = 0; r < pairs.rows; ++r) {
      if (!pairs.zipped && level_at(pairs.a[r]) >= 0) continue;
      for (Index v = 0; v < kVectors; ++v) {
        const Vec both_new = pairs.left(r, is_new_feature_, v) * pairs.right(r, is_new_feature_, v);
        const Vec rest = select(differ(pairs, r, column_, v), new_covariance_, new_variance_);
        (both_new * rest * amplitude).add_to(values + r * kLanes + v * kWidth);
      }
    }
  }

  // The derivative by the row of either point is the row of the other.
  void reverse(const Pairs& pairs, double*, const double* weights,
               Sensitivity sums) const override {
    if (sums.by_parameter == nullptr) return;
    double* own = sums.by_parameter + first_ * kLanes;
    const auto weight = rows_of(weights);
    for (Index r = 0; r < pairs.rows; ++r) {
      const auto right = [&](Index feature, Index v) { return pairs.right(r, feature, v); };
      if (pairs.zipped) {
        add_by_lane(pairs.a[r], 1, weights + r * kLanes, own,
                    [&](Index, Index feature, Index v) { return right(feature, v); });
        continue;
      }
      const Index level = fitted_level_at(pairs.a[r]);
      for (Index entry = starts_[level], c = 0; entry < starts_[level + 1]; ++entry, ++c) {
        for (Index v = 0; v < kVectors; ++v) {
          (weight(r, v) * amplitude_ * right(factors_[c].feature, v))
              .add_to(own + entry * kLanes + v * kWidth);
        }
      }
    }
    const Index run = pairs.shared_panel ? pairs.rows : 1;
    for (Index r = 0; r < pairs.rows; r += run) {
      add_by_lane(pairs.b[r], run, weights + r * kLanes, own,
                  [&](Index i, Index feature, Index v) { return pairs.left(r + i, feature, v); });
    }
  }

 private:
  struct Factor {
    Index feature;  // that holds the point's entry in one column of W
    double of_new_level = 0;
  };

  // A new level's row is a multiple of the mean row.
  void derive_new_level() {
    const auto size = static_cast<double>(levels_.size());
    double variance = 0, of_mean = 0;
    for (std::size_t level = 0; level < levels_.size(); ++level) {
      for (Index entry = starts_[level]; entry < starts_[level + 1]; ++entry) {
        factors_[entry - starts_[level]].of_new_level += entries_[entry] / size;
        variance += entries_[entry] * entries_[entry] / size;
      }
    }
    for (const Factor& each : factors_) of_mean += each.of_new_level * each.of_new_level;
    const double between =
        size > 1 ? std::max((size * of_mean - variance) / (size - 1), 0.0) : variance / 2;
    const double share = of_mean > 0 ? between / of_mean : 0;
    for (Factor& each : factors_) each.of_new_level *= share;
    new_covariance_ = std::max(between * (1 - share), 0.0);
    new_variance_ = new_covariance_ + std::max(variance - between, 0.0);
  }

  // Negative for a new level.
  Index level_at(const double* point) const {
    return static_cast<Index>(point[level_feature_ * kLanes]);
  }

  // A fit gives each level of its data a row, so it never differentiates at a new one.
  Index fitted_level_at(const double* point) const {
    const Index level = level_at(point);
    if (level < 0) throw std::invalid_argument("a new level has no derivative by the covariance");
    return level;
  }

  // Adds the derivatives by the row of each point in a panel, which `rows` rows of pairs share.
  template <class Other>
  void add_by_lane(const double* panel, Index rows, const double* weights, double* sums,
                   const Other& other) const {
    for (Index c = 0; c < static_cast<Index>(factors_.size()); ++c) {
      std::array<double, kLanes> total{};
      add_row_sums(rows, amplitude_, total.data(), rows_of(weights),
                   [&](Index i, Index v) { return other(i, factors_[c].feature, v); });
      for (Index lane = 0; lane < kLanes; ++lane) {
        const Index level = fitted_level_at(panel + lane);
        if (c <= level) sums[(starts_[level] + c) * kLanes + lane] += total[lane];
      }
    }
  }

  Index column_, level_feature_, is_new_feature_, first_;
  // What their rows leave out of the covariance of two new levels, and of the variance of one.
  double new_covariance_ = 0, new_variance_ = 0;
  std::vector<double> entries_;
  std::vector<Index> starts_{0};  // of each row among the entries, and then their number
  std::vector<Factor> factors_;
  std::map<double, Index> levels_;
};

class Exchangeable final : public Node {
 public:
  explicit Exchangeable(const LeafSpec& spec)
      : Node(spec.layout), column_(spec.columns.at(0).x), first_(spec.first), odds_(*spec.values) {}

  void forward(const Pairs& pairs, double*, bool, double* values) const override {
    const Vec same = amplitude_, other = amplitude_ * (odds_ / (1 + odds_));
    for (Index r = 0; r < pairs.rows; ++r) {
      for (Index v = 0; v < kVectors; ++v) {
        select(differ(pairs, r, column_, v), other, same).store(values + r * kLanes + v * kWidth);
      }
    }
  }

  void reverse(const Pairs& pairs, double*, const double* weights,
               Sensitivity sums) const override {
    if (sums.by_parameter == nullptr) return;
    add_row_sums(pairs.rows, amplitude_ * (odds_ / (1 + odds_)) / (1 + odds_),
                 sums.by_parameter + first_ * kLanes, rows_of(weights),
                 [&](Index r, Index v) { return select(differ(pairs, r, column_, v), 1.0, 0.0); });
  }

 private:
  Index column_, first_;
  double odds_;
};

}  // namespace

NodePointer make_table(const LeafSpec& spec) { return std::make_unique<Table>(spec); }

NodePointer make_exchangeable(const LeafSpec& spec) { return std::make_unique<Exchangeable>(spec); }

}  // namespace gramian
