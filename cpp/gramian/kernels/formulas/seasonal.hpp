// A cycle made of chosen harmonics of one period, optionally on a clock that is sometimes reset.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

// A time zone's clock, which is ahead of the coordinate by an offset that changes at given times.
class Clock {
 public:
  // The table holds pairs of a time and the offset from then on, in order of time. The offset is
  // zero before the first.
  Clock(const double* table, const double* end);

  double operator()(double time) const;
  Vec operator()(Vec times) const;

 private:
  std::vector<double> changes_, offsets_{0.0};
};

// The kernel is the sum over its harmonics of share * cos(2 pi order * difference / period).
struct Season {
  struct Harmonic {
    Index order;
    double share;     // order^-decay, scaled so that the shares sum to one
    double by_decay;  // the derivative of log(share) by log(decay)
  };

  // The term's parameters are the period and the decay. Its constants are the number of harmonics,
  // their rising orders, and the clock's table.
  Season(const Term& term, const double* values);

  double period;
  std::vector<Harmonic> harmonics;
  std::shared_ptr<const Clock> clock;
};

NodePointer make_seasonal(const LeafSpec& spec);

}  // namespace gramian
