// The Kalman filter of chain.hpp, one point after another, with vectors along the rows of P. It
// keeps only its last state, which is all that a likelihood, a forecast or a later point needs.
// With no chunks to combine at O(d^3) each, it is also the quicker filter for a large state.
#pragma once

#include <cmath>

#include "gramian/solvers/state_space/filter.hpp"

namespace gramian::state_space {

// Never changed: `continued` gives a new filter.
class SequentialFilter {
 public:
  // Before any point, for this many columns, of which the last `n_basis` are as for a Scan.
  SequentialFilter(StateForm form, Index columns, Index n_basis, double noise, double jitter);
  // After the last point of a filter.
  explicit SequentialFilter(const Filter& filter);

  // After n more points, whose times ascend, with their known variances and columns b (n, c).
  // Nothing if they begin before `time`, or if neither noise nor pivots show that the jitter is
  // still enough: only a Filter of all the points can then tell.
  std::optional<SequentialFilter> continued(const double* times, const double* variances,
                                            ConstMatrix b) const;

  // Whether there is a last point, and none of the queries (m, 1) comes before it.
  bool precedes(ConstMatrix q) const;
  // As Smoother::predict, for queries that this `precedes`.
  void forecast(ConstMatrix q, Index summand, double prior, Matrix means, double* variances) const;

  const StateForm& form() const { return form_; }
  double time() const { return time_.value_or(-HUGE_VAL); }
  double jitter() const { return jitter_; }
  const Summary& summary() const { return summary_; }

 private:
  StateForm form_;
  double noise_, jitter_;
  std::optional<double> time_;  // of the last point
  double noise_share_ = 1;      // the least so far
  Summary summary_;
  std::vector<double> means_, covariance_;  // m (c, d), and P (d, d)
};

}  // namespace gramian::state_space
