#include "gramian/kernels/expression/kernel.hpp"

#include <utility>

#include "gramian/kernels/expression/combinators.hpp"
#include "gramian/kernels/expression/leaves.hpp"
#include "gramian/kernels/maps/direction.hpp"
#include "gramian/kernels/maps/sphere.hpp"
#include "gramian/kernels/maps/warp.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// For Kernel::cost(), which only decides whether a job is worth threads.
constexpr double kNodeCost = 5, kLeafCost = 50, kColumnCost = 4;

// Reads the terms in order.
struct Builder {
  const std::vector<Term>& structure;
  const std::vector<double>& parameters;
  Index dimension;
  KernelLayout& layout;
  double& cost;
  std::vector<CustomLeaf>& custom_leaves;
  std::size_t term = 0;
  Index parameter = 0;

  // The `frame` holds the columns of the innermost input map, and is empty outside any.
  NodePointer build(const std::vector<Direction>& frame) {
    const Term& own = structure.at(term++);
    const Index first = std::exchange(parameter, parameter + own.parameters);
    cost += kNodeCost;
    if (own.kind == "sum" || own.kind == "product" || own.kind == "power")
      return combine(own, frame);
    if (own.kind == "constant") return scaled(make_product({}, layout), {first});
    std::vector<Direction> columns;
    columns.reserve(own.columns.size());
    for (const Index j : own.columns) columns.push_back(frame.empty() ? Direction(j) : frame.at(j));
    if (own.kind == "rotated") {
      return build(Direction::rotated(columns.at(0), columns.at(1), parameters.at(first), first));
    }
    if (own.kind == "sphere") {
      const Index x = std::exchange(layout.features, layout.features + Sphere::kDimension);
      NodePointer child = build({Direction(x), Direction(x + 1), Direction(x + 2)});
      return make_sphere({columns.at(0).x, columns.at(1).x, own.constants.at(0), x},
                         std::move(child), layout);
    }
    if (own.kind == "warp") {
      Warp warp(own, columns, dimension, layout);
      NodePointer child = build(warp.frame());
      return make_warp(std::move(warp), std::move(child), layout);
    }
    cost += kLeafCost + kColumnCost * static_cast<double>(columns.size());
    const LeafSpec spec{own, columns, parameters.data() + first, first, layout};
    if (own.kind == "custom") return make_custom(custom_leaves.emplace_back(spec), layout);
    return make_leaf(spec);
  }

  NodePointer combine(const Term& own, const std::vector<Direction>& frame) {
    std::vector<NodePointer> children;
    std::vector<Index> amplitudes;
    for (Index child = 0; child < own.children; ++child) {
      if (own.kind == "product" && structure.at(term).kind == "constant") {
        ++term;
        amplitudes.push_back(parameter++);
      } else {
        children.push_back(build(frame));
      }
    }
    if (own.kind == "sum") return make_sum(std::move(children), layout);
    if (own.kind == "product") return scaled(make_product(std::move(children), layout), amplitudes);
    return make_power(std::move(children.at(0)), static_cast<Index>(own.constants.at(0)), layout);
  }

  NodePointer scaled(NodePointer node, const std::vector<Index>& amplitudes) const {
    for (const Index amplitude : amplitudes) node->scale_by(parameters.at(amplitude), amplitude);
    return node;
  }
};

}  // namespace

Kernel::Kernel(std::vector<Term> structure, std::vector<double> parameters, Index dimension,
               std::vector<CustomFunction> functions)
    : structure_(std::move(structure)),
      parameters_(std::move(parameters)),
      functions_(std::move(functions)),
      dimension_(dimension),
      layout_{dimension} {
  root_ = Builder{structure_, parameters_, dimension_, layout_, cost_, custom_leaves_}.build({});
}

std::shared_ptr<Kernel> Kernel::with_parameters(const double* values) const {
  return std::make_shared<Kernel>(structure_, std::vector(values, values + parameter_count()),
                                  dimension_, functions_);
}

Points::Points(KernelPointer kernel, ConstMatrix coordinates)
    : kernel_(std::move(kernel)),
      size_(coordinates.rows),
      panel_step_(kernel_->features() * kLanes),
      storage_(ceil_div(size_, kLanes) * panel_step_) {
  const Index d = coordinates.cols, derived = kernel_->features() - d;
  const double flops = (10.0 * d + 30.0 * derived + (derived > 0 ? 500 : 0)) * size_;
  parallel_ranges(size_, 256, flops, [&](Index first, Index count) {
    for (Index i = first; i < first + count; i += kLanes) {
      const Matrix panel(storage_.data() + offset(i), kLanes, d, 1, kLanes);
      const Index own = std::min(kLanes, size_ - i);
      copy(coordinates.middle_rows(i, own), panel.middle_rows(0, own));
      for (Index j = 0; j < d && own < kLanes; ++j) {
        std::fill(panel.at(own, j), panel.at(kLanes, j), panel(own - 1, j));
      }
      if (derived > 0) kernel_->derive_features(panel.data);
    }
  });
}

}  // namespace gramian
