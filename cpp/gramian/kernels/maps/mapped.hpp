// What input maps share: the child acts on features that the map derives from the coordinates.
#pragma once

#include <algorithm>

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

class Mapped : public Node {
 public:
  // The map's features are the `count` from `first`.
  Mapped(NodePointer child, Index first, Index count, KernelLayout& layout)
      : Node(layout),
        child_(std::move(child)),
        first_(first),
        count_(count),
        weights_slot_(layout.claim_slot()),
        by_feature_(layout.tape) {
    layout.tape += (first + count) * kLanes;
  }

  void derive_features(double* panel) const override {
    embed(panel);
    child_->derive_features(panel);
  }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    if (!keep && amplitude_ == 1) return child_->forward(pairs, tape, false, values);
    scale(child_->evaluate(pairs, tape, keep), pairs.rows, values);
  }

 protected:
  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    if (amplitude_ != 1) {
      scale(weights, pairs.rows, tape + weights_slot_);
      weights = tape + weights_slot_;
    }
    if (sums.by_coordinate == nullptr) return child_->pull_back(pairs, tape, weights, sums);
    double* by_mapped = tape + by_feature_ + first_ * kLanes;
    std::fill_n(by_mapped, count_ * kLanes, 0.0);
    child_->pull_back(pairs, tape, weights, {sums.by_parameter, tape + by_feature_});
    add_by_coordinates(pairs.b[0], by_mapped, sums.by_coordinate);
  }

  // Writes the map's features for a panel of points.
  virtual void embed(double* panel) const = 0;
  // The chain rule, from the derivatives by the map's features of a panel's points.
  virtual void add_by_coordinates(const double* panel, const double* by_mapped,
                                  double* by_coordinate) const = 0;

  NodePointer child_;

 private:
  void scale(const double* from, Index rows, double* to) const {
    const Vec amplitude = amplitude_;
    for_vectors(rows, [&](Index k) { (Vec::load(from + k) * amplitude).store(to + k); });
  }

  Index first_, count_, weights_slot_, by_feature_;
};

}  // namespace gramian
