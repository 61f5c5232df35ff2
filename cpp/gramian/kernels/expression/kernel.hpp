// A kernel compiled from its structure and parameters, and points prepared for it.
#pragma once

#include "gramian/kernels/expression/custom.hpp"
#include "gramian/kernels/expression/node.hpp"
#include "gramian/linalg/views.hpp"
#include "gramian/runtime/memory.hpp"

namespace gramian {

class Kernel {
 public:
  // One function for each "custom" term, in order.
  Kernel(std::vector<Term> structure, std::vector<double> parameters, Index dimension,
         std::vector<CustomFunction> functions);

  // The same with other parameters.
  std::shared_ptr<Kernel> with_parameters(const double* values) const;

  const std::vector<Term>& structure() const { return structure_; }
  const std::vector<double>& parameters() const { return parameters_; }
  Index parameter_count() const { return static_cast<Index>(parameters_.size()); }
  const std::vector<CustomFunction>& functions() const { return functions_; }
  const std::vector<CustomLeaf>& custom_leaves() const { return custom_leaves_; }
  Index table_count() const { return layout_.tables; }
  Index dimension() const { return dimension_; }
  Index features() const { return layout_.features; }
  // Doubles of working space that the calls below need.
  Index tape_size() const { return layout_.tape; }
  // The approximate cost of one value, in flops of a matrix product.
  double cost() const { return cost_; }

  void derive_features(double* panel) const { root_->derive_features(panel); }
  void evaluate(const Pairs& pairs, double* tape, double* values) const {
    root_->forward(pairs, tape, false, values);
  }
  // Adds the sum over rows of weights times the derivatives of the values.
  void pull_back(const Pairs& pairs, double* tape, const double* weights, Sensitivity sums) const {
    record(pairs, tape);
    pull_back_again(pairs, tape, weights, sums);
  }
  // Returns the values, which lie on the tape with all that pull_back_again needs.
  const double* record(const Pairs& pairs, double* tape) const {
    return root_->evaluate(pairs, tape, true);
  }
  // pull_back, for the pairs and the tape of the last pull_back or record.
  void pull_back_again(const Pairs& pairs, double* tape, const double* weights,
                       Sensitivity sums) const {
    root_->pull_back(pairs, tape, weights, sums);
  }

 private:
  std::vector<Term> structure_;
  std::vector<double> parameters_;
  std::vector<CustomFunction> functions_;
  std::vector<CustomLeaf> custom_leaves_;
  Index dimension_;
  KernelLayout layout_;
  double cost_ = 0;
  NodePointer root_;
};

using KernelPointer = std::shared_ptr<const Kernel>;

// A copy of points with their features, in panels. The last point also fills the spare lanes.
class Points {
 public:
  Points(KernelPointer kernel, ConstMatrix coordinates);

  const Kernel& kernel() const { return *kernel_; }
  const KernelPointer& shared_kernel() const { return kernel_; }
  Index size() const { return size_; }
  // Feature f of point i is point(i)[f * kLanes]. For a multiple of kLanes, this is its panel.
  const double* point(Index i) const { return storage_.data() + offset(i); }

 private:
  Index offset(Index i) const {
    const auto position = static_cast<std::size_t>(i);
    return static_cast<Index>(position / kLanes) * panel_step_ +
           static_cast<Index>(position % kLanes);
  }

  KernelPointer kernel_;
  Index size_, panel_step_;
  Buffer storage_;
};

}  // namespace gramian
