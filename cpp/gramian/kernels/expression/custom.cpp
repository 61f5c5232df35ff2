#include "gramian/kernels/expression/custom.hpp"

#include <stdexcept>

namespace gramian {
namespace {

// One of the pairs' tables, as an argument of add_row_sums.
auto table_rows(const Pairs& pairs, Index table) {
  if (pairs.tables == nullptr || pairs.tables[table] == nullptr) {
    throw std::invalid_argument("this solver cannot serve a Custom kernel. Use gm.Dense()");
  }
  return [start = pairs.tables[table] + pairs.table_offset, step = pairs.table_step](
             Index r, Index v) { return Vec::load(start + r * step + v * kWidth); };
}

class Custom final : public Node {
 public:
  Custom(CustomLeaf leaf, KernelLayout& layout) : Node(layout), leaf_(std::move(leaf)) {}

  void forward(const Pairs& pairs, double*, bool, double* values) const override {
    const auto table = table_rows(pairs, leaf_.values);
    for_vectors(pairs.rows, [&](Index k) {
      (table(k / kLanes, k % kLanes / kWidth) * amplitude_).store(values + k);
    });
  }

  void reverse(const Pairs& pairs, double*, const double* weights,
               Sensitivity sums) const override {
    for (Index p = 0; p < leaf_.parameters && sums.by_parameter != nullptr; ++p) {
      add_row_sums(pairs.rows, amplitude_, sums.by_parameter + (leaf_.first_parameter + p) * kLanes,
                   rows_of(weights), table_rows(pairs, leaf_.by_parameter(p)));
    }
    for (Index j = 0; j < leaf_.width(); ++j) {
      const Direction& column = leaf_.columns[j];
      if (sums.by_coordinate != nullptr) {
        column.add_by_coordinate(pairs.rows, amplitude_, rows_of(weights),
                                 table_rows(pairs, leaf_.by_y(j)), sums);
      }
      if (sums.by_parameter == nullptr || !column.is_rotated()) continue;
      const auto by_x = table_rows(pairs, leaf_.by_x(j)), by_y = table_rows(pairs, leaf_.by_y(j));
      const auto by_angle = [&](Index r, Index v) {
        const Vec x = column.across(pairs.left(r, column.x, v), pairs.left(r, column.y, v));
        const Vec y = column.across(pairs.right(r, column.x, v), pairs.right(r, column.y, v));
        return fma(x, by_x(r, v), y * by_y(r, v));
      };
      column.add_by_angle(pairs.rows, amplitude_, rows_of(weights), by_angle, sums);
    }
  }

 private:
  CustomLeaf leaf_;
};

}  // namespace

CustomLeaf::CustomLeaf(const LeafSpec& spec)
    : columns(spec.columns),
      first_parameter(spec.first),
      parameters(spec.term.parameters),
      values(spec.layout.tables) {
  spec.layout.tables = by_x(width());
}

NodePointer make_custom(const CustomLeaf& leaf, KernelLayout& layout) {
  return std::make_unique<Custom>(leaf, layout);
}

}  // namespace gramian
