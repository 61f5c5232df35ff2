#include "gramian/kernels/expression/combinators.hpp"

namespace gramian {
namespace {

class Combination : public Node {
 public:
  Combination(std::vector<NodePointer> children, KernelLayout& layout)
      : Node(layout), children_(std::move(children)), weights_slot_(layout.claim_slot()) {}

  void derive_features(double* panel) const override {
    for (const NodePointer& child : children_) child->derive_features(panel);
  }

 protected:
  // Where the weights of a child are formed, starting from this node's times its amplitude.
  double* scaled_weights(const Pairs& pairs, double* tape, const double* weights) const {
    double* result = tape + weights_slot_;
    const Vec amplitude = amplitude_;
    for_vectors(pairs.rows,
                [&](Index k) { (Vec::load(weights + k) * amplitude).store(result + k); });
    return result;
  }

  std::vector<NodePointer> children_;

 private:
  Index weights_slot_;
};

void multiply_by(const double* factor, Index rows, double* values) {
  for_vectors(rows,
              [&](Index k) { (Vec::load(values + k) * Vec::load(factor + k)).store(values + k); });
}

class Sum final : public Combination {
 public:
  using Combination::Combination;

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    std::fill_n(values, pairs.rows * kLanes, 0.0);
    const Vec amplitude = amplitude_;
    for (const NodePointer& child : children_) {
      const double* term = child->evaluate(pairs, tape, keep);
      for_vectors(pairs.rows,
                  [&](Index k) { (Vec::load(term + k) * amplitude).add_to(values + k); });
    }
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    if (amplitude_ != 1) weights = scaled_weights(pairs, tape, weights);
    for (const NodePointer& child : children_) child->pull_back(pairs, tape, weights, sums);
  }
};

class Product final : public Combination {
 public:
  using Combination::Combination;

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    std::fill_n(values, pairs.rows * kLanes, amplitude_);
    for (const NodePointer& child : children_) {
      multiply_by(child->evaluate(pairs, tape, keep), pairs.rows, values);
    }
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    for (const NodePointer& child : children_) {
      double* own = scaled_weights(pairs, tape, weights);
      for (const NodePointer& other : children_) {
        if (other != child) multiply_by(other->values(tape), pairs.rows, own);
      }
      child->pull_back(pairs, tape, own, sums);
    }
  }
};

class Power final : public Combination {
 public:
  Power(std::vector<NodePointer> base, Index exponent, KernelLayout& layout)
      : Combination(std::move(base), layout), exponent_(exponent) {}

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    const double* base = children_[0]->evaluate(pairs, tape, keep);
    for_vectors(pairs.rows, [&](Index k) {
      (raise(Vec::load(base + k), exponent_) * amplitude_).store(values + k);
    });
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    double* own = scaled_weights(pairs, tape, weights);
    const double* base = children_[0]->values(tape);
    for_vectors(pairs.rows, [&](Index k) {
      const Vec derivative =
          raise(Vec::load(base + k), exponent_ - 1) * static_cast<double>(exponent_);
      (Vec::load(own + k) * derivative).store(own + k);
    });
    children_[0]->pull_back(pairs, tape, own, sums);
  }

 private:
  static Vec raise(Vec base, Index exponent) {
    Vec result = 1.0;
    for (; exponent > 0; exponent /= 2, base = base * base) {
      if (exponent % 2 == 1) result = result * base;
    }
    return result;
  }

  Index exponent_;
};

}  // namespace

NodePointer make_sum(std::vector<NodePointer> terms, KernelLayout& layout) {
  return std::make_unique<Sum>(std::move(terms), layout);
}

NodePointer make_product(std::vector<NodePointer> factors, KernelLayout& layout) {
  if (factors.size() == 1) return std::move(factors[0]);
  return std::make_unique<Product>(std::move(factors), layout);
}

NodePointer make_power(NodePointer base, Index exponent, KernelLayout& layout) {
  std::vector<NodePointer> children;
  children.push_back(std::move(base));
  return std::make_unique<Power>(std::move(children), exponent, layout);
}

}  // namespace gramian
