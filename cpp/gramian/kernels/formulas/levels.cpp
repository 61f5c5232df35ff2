#include "gramian/kernels/formulas/levels.hpp"

#include <array>
#include <map>
#include <stdexcept>

#include "gramian/kernels/formulas/feature_sums.hpp"
#include "gramian/kernels/maps/direction.hpp"

namespace gramian {
namespace {

// Each point looks up its row of W once, so that a pair costs a dot product.
class Table final : public Node {
 public:
  explicit Table(const LeafSpec& spec)
      : Node(spec.layout),
        column_(spec.columns.at(0).x),
        level_feature_(spec.layout.features++),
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
  }

  void derive_features(double* panel) const override {
    for (Index lane = 0; lane < kLanes; ++lane) {
      const auto found = levels_.find(panel[column_ * kLanes + lane]);
      if (found == levels_.end()) {
        throw std::invalid_argument("a point has a level that the Categorical kernel does not");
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
      const Index level = level_at(pairs.a[r]);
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
  };

  Index level_at(const double* point) const {
    return static_cast<Index>(point[level_feature_ * kLanes]);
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
        const Index level = level_at(panel + lane);
        if (c <= level) sums[(starts_[level] + c) * kLanes + lane] += total[lane];
      }
    }
  }

  Index column_, level_feature_, first_;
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
        select(differ(pairs, r, v), other, same).store(values + r * kLanes + v * kWidth);
      }
    }
  }

  void reverse(const Pairs& pairs, double*, const double* weights,
               Sensitivity sums) const override {
    if (sums.by_parameter == nullptr) return;
    add_row_sums(pairs.rows, amplitude_ * (odds_ / (1 + odds_)) / (1 + odds_),
                 sums.by_parameter + first_ * kLanes, rows_of(weights),
                 [&](Index r, Index v) { return select(differ(pairs, r, v), 1.0, 0.0); });
  }

 private:
  Mask differ(const Pairs& pairs, Index r, Index v) const {
    const Vec a = pairs.left(r, column_, v), b = pairs.right(r, column_, v);
    return (a < b) | (b < a);
  }

  Index column_, first_;
  double odds_;
};

}  // namespace

NodePointer make_table(const LeafSpec& spec) { return std::make_unique<Table>(spec); }

NodePointer make_exchangeable(const LeafSpec& spec) { return std::make_unique<Exchangeable>(spec); }

}  // namespace gramian
