#include "gramian/kernels/expression/kernel.hpp"

#include "gramian/kernels/expression/combinators.hpp"
#include "gramian/kernels/expression/leaves.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// For Kernel::cost(), which only decides whether a job is worth threads.
constexpr double kNodeCost = 5, kLeafCost = 50, kColumnCost = 4;

}  // namespace

Kernel::Kernel(std::vector<Term> structure, std::vector<double> parameters, Index dimension,
               std::vector<CustomFunction> functions)
    : structure_(std::move(structure)),
      parameters_(std::move(parameters)),
      functions_(std::move(functions)),
      dimension_(dimension),
      layout_{dimension} {
  std::size_t term = 0;
  Index parameter = 0;
  root_ = build(term, parameter);
}

std::shared_ptr<Kernel> Kernel::with_parameters(const double* values) const {
  return std::make_shared<Kernel>(structure_, std::vector(values, values + parameter_count()),
                                  dimension_, functions_);
}

NodePointer Kernel::build(std::size_t& term, Index& parameter) {
  const Term& own = structure_.at(term++);
  const Index first = parameter;
  parameter += own.parameters;
  std::vector<NodePointer> children;
  std::vector<Index> amplitudes;
  if (own.kind == "constant") amplitudes.push_back(first);
  for (Index child = 0; child < own.children; ++child) {
    if (own.kind == "product" && structure_.at(term).kind == "constant") {
      ++term;
      amplitudes.push_back(parameter++);
    } else {
      children.push_back(build(term, parameter));
    }
  }
  cost_ += kNodeCost;
  if (own.kind == "sum") return make_sum(std::move(children), layout_);
  if (own.kind == "power") {
    return make_power(std::move(children.at(0)), static_cast<Index>(own.constants.at(0)), layout_);
  }
  if (own.kind == "product" || own.kind == "constant") {
    NodePointer node = make_product(std::move(children), layout_);
    for (const Index amplitude : amplitudes) node->scale_by(parameters_.at(amplitude), amplitude);
    return node;
  }
  cost_ += kLeafCost + kColumnCost * static_cast<double>(own.columns.size());
  return make_leaf({own, parameters_.data() + first, first, layout_});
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

void Points::copy_coordinates(Index first, Matrix to) const {
  for (Index i = 0; i < to.rows; ++i) {
    for (Index j = 0; j < to.cols; ++j) to(i, j) = point(first + i)[j * kLanes];
  }
}

}  // namespace gramian
