#include "gramian/kernels/expression/leaves.hpp"

#include <stdexcept>

#include "gramian/kernels/formulas/feature_sums.hpp"
#include "gramian/kernels/formulas/formulas.hpp"
#include "gramian/kernels/formulas/levels.hpp"
#include "gramian/kernels/formulas/matern.hpp"
#include "gramian/kernels/formulas/oscillator.hpp"
#include "gramian/kernels/formulas/seasonal.hpp"

namespace gramian {
namespace {

class Linear final : public Node {
 public:
  explicit Linear(const LeafSpec& spec) : Node(spec.layout) {
    for (const Direction& column : spec.columns) {
      columns_.push_back({column.is_rotated() ? spec.layout.features++ : column.x, column});
    }
  }

  void derive_features(double* panel) const override {
    for (const Column& each : columns_) {
      const Direction& column = each.direction;
      for (Index lane = 0; lane < kLanes && column.is_rotated(); lane += kWidth) {
        const auto load = [&](Index feature) { return Vec::load(panel + feature * kLanes + lane); };
        column.along(load(column.x), load(column.y)).store(panel + each.feature * kLanes + lane);
      }
    }
  }

  void forward(const Pairs& pairs, double*, bool, double* values) const override {
    const auto add = [](const Column&, Vec a, Vec b, Vec sum) { return fma(a, b, sum); };
    const Vec amplitude = amplitude_;
    sum_over_features(pairs, 0, pairs.rows, columns_, add,
                      [=](Index k, Vec sum) { (sum * amplitude).store(values + k); });
  }

  void reverse(const Pairs& pairs, double*, const double* weights,
               Sensitivity sums) const override {
    for (const Column& each : columns_) {
      const Direction& column = each.direction;
      const auto left = [&](Index r, Index v) { return pairs.left(r, each.feature, v); };
      const auto by_angle = [&](Index r, Index v) {
        const Vec a = column.across(pairs.left(r, column.x, v), pairs.left(r, column.y, v));
        const Vec b = column.across(pairs.right(r, column.x, v), pairs.right(r, column.y, v));
        return fma(a, pairs.right(r, each.feature, v), left(r, v) * b);
      };
      column.add_by_coordinate(pairs.rows, amplitude_, rows_of(weights), left, sums);
      column.add_by_angle(pairs.rows, amplitude_, rows_of(weights), by_angle, sums);
    }
  }

 private:
  struct Column {
    Index feature;  // that holds the coordinate
    Direction direction;
  };
  std::vector<Column> columns_;
};

Metric::Scales scales(const LeafSpec& spec, Index first, Index count) {
  return {spec.values + first, count, spec.first + first};
}

// The parameters are the length scales, and then the formula's own if it has a shape.
template <class Formula>
NodePointer radial(const LeafSpec& spec, Formula formula, bool has_shape = false) {
  const Index lengths = spec.term.parameters - (has_shape ? 1 : 0);
  Metric metric(spec.columns, scales(spec, 0, lengths), spec.layout);
  return std::make_unique<Radial<Formula>>(std::move(formula), std::move(metric),
                                           has_shape ? spec.first + lengths : -1, spec.layout);
}

// The parameters are `lengths` length scales, and then the periods.
template <class Formula>
NodePointer periodic(const LeafSpec& spec, Formula formula, Index lengths) {
  const Metric metric(spec.columns, scales(spec, 0, lengths),
                      scales(spec, lengths, spec.term.parameters - lengths), spec.layout);
  return std::make_unique<Radial<Formula>>(formula, metric, -1, spec.layout);
}

}  // namespace

NodePointer make_leaf(const LeafSpec& spec) {
  namespace f = formulas;
  const Term& term = spec.term;
  const std::string& kind = term.kind;
  const auto last = [&] { return spec.values[term.parameters - 1]; };
  if (kind == "rbf") return radial(spec, f::Rbf());
  if (kind == "matern12") return radial(spec, f::Matern12());
  if (kind == "matern32") return radial(spec, f::Matern32());
  if (kind == "matern52") return radial(spec, f::Matern52());
  if (kind == "matern") return radial(spec, f::Matern(term.constants));
  if (kind == "rational_quadratic") return radial(spec, f::RationalQuadratic{last()}, true);
  if (kind == "spherical") return radial(spec, f::Spherical());
  if (kind == "periodic") return periodic(spec, f::Rbf(), static_cast<Index>(term.constants.at(0)));
  if (kind == "cosine") return periodic(spec, f::Cosine(), 0);
  if (kind == "sho") return make_oscillator(spec);
  if (kind == "seasonal") return make_seasonal(spec);
  if (kind == "linear") return std::make_unique<Linear>(spec);
  if (kind == "table") return make_table(spec);
  if (kind == "exchangeable") return make_exchangeable(spec);
  throw std::invalid_argument("unknown kernel " + kind);
}

}  // namespace gramian
