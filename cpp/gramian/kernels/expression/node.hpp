// A node of a compiled kernel expression: a leaf's formula, or a way to combine others. Derivatives
// are taken in reverse mode: forward() records a tape, and pull_back() is the vector-Jacobian
// product.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gramian/kernels/expression/pairs.hpp"

namespace gramian {

// One term of a kernel's structure, which lists them in prefix order.
struct Term {
  std::string kind;
  Index children = 0;
  Index parameters = 0;           // how many it takes from the flat vector
  std::vector<Index> columns;     // that it acts on, among those of the innermost map around it
  std::vector<double> constants;  // never fitted: an exponent, the coefficients of a table
};

// Doubles between the slots of a tape, which holds the nodes' intermediate results.
constexpr Index kSlotSize = kBatch * kLanes + kLanes;

// The storage that nodes reserve as a kernel is built.
struct KernelLayout {
  Index features;  // of a point: its coordinates, then whatever nodes derive from them
  Index tape = 0;
  Index tables = 0;

  Index claim_slot() { return (tape += kSlotSize) - kSlotSize; }
};

class Direction;

// A leaf's term, with its part of the parameter vector.
struct LeafSpec {
  const Term& term;
  const std::vector<Direction>& columns;  // what the term's own stand for, under any input maps
  const double* values;
  Index first;  // the position of values[0] in the whole vector
  KernelLayout& layout;
};

class Node {
 public:
  explicit Node(KernelLayout& layout) : slot_(layout.claim_slot()) {}
  virtual ~Node() = default;

  // Writes the features that this node claimed, for a panel of points.
  virtual void derive_features(double* /*panel*/) const {}
  // Writes the values, amplitude included. With `keep` it leaves what reverse() needs on the tape.
  virtual void forward(const Pairs& pairs, double* tape, bool keep, double* values) const = 0;

  // Forward into this node's own slot.
  const double* evaluate(const Pairs& pairs, double* tape, bool keep) const {
    forward(pairs, tape, keep, tape + slot_);
    return values(tape);
  }
  const double* values(const double* tape) const { return tape + slot_; }
  // After evaluate(pairs, tape, true).
  void pull_back(const Pairs& pairs, double* tape, const double* weights, Sensitivity sums) const;

  // Constant factors are folded into the node that they multiply.
  void scale_by(double value, Index parameter) {
    amplitude_ *= value;
    amplitude_parameters_.push_back(parameter);
  }

 protected:
  // Everything but the derivatives by the amplitude.
  virtual void reverse(const Pairs& pairs, double* tape, const double* weights,
                       Sensitivity sums) const = 0;

  double amplitude_ = 1;

 private:
  Index slot_;
  std::vector<Index> amplitude_parameters_;
};

using NodePointer = std::unique_ptr<Node>;

// Calls body(k) for the offset k of each vector in a (rows, kLanes) array.
template <class Body>
GRAMIAN_INLINE void for_vectors(Index rows, const Body& body) {
  for (Index k = 0; k < rows * kLanes; k += kWidth) body(k);
}

// Adds `scale` times the sum over rows of x(r, v) y(r, v) to the kLanes doubles at `sums`.
template <class X, class Y>
GRAMIAN_INLINE void add_row_sums(Index rows, double scale, double* sums, const X& x, const Y& y) {
  Vec even[kVectors], odd[kVectors];
  const auto add = [&](Vec(&total)[kVectors], Index r) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) total[v] = fma(x(r, v), y(r, v), total[v]);
  };
  GRAMIAN_UNROLL
  for (Index v = 0; v < kVectors; ++v) even[v] = odd[v] = 0.0;
  Index r = 0;
  for (; r + 2 <= rows; r += 2) add(even, r), add(odd, r + 1);
  if (r < rows) add(even, r);
  GRAMIAN_UNROLL
  for (Index v = 0; v < kVectors; ++v) ((even[v] + odd[v]) * scale).add_to(sums + v * kWidth);
}

// A (rows, kLanes) array as an argument of add_row_sums.
inline auto rows_of(const double* array) {
  return [array](Index r, Index v) { return Vec::load(array + r * kLanes + v * kWidth); };
}

inline void Node::pull_back(const Pairs& pairs, double* tape, const double* weights,
                            Sensitivity sums) const {
  if (sums.by_parameter != nullptr) {
    for (const Index parameter : amplitude_parameters_) {
      add_row_sums(pairs.rows, 1, sums.by_parameter + parameter * kLanes, rows_of(weights),
                   rows_of(values(tape)));
    }
  }
  reverse(pairs, tape, weights, sums);
}

}  // namespace gramian
