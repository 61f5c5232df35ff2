// Draws from the posterior of the hyperparameters, by adaptive Metropolis within Gibbs.
//
// It uses only the likelihood's value, and that only to accept or reject. So it serves any
// likelihood, and rounding errors, which differ with the data's units, do not grow along a chain.
#pragma once

#include <cstdint>

#include "gramian/fitting/objective.hpp"

namespace gramian::fitting {

struct Schedule {
  Index chains;    // each on one thread, with random numbers of its own
  Index draws;     // from each chain
  Index burn_in;   // evaluations of the likelihood before the first interval
  Index interval;  // evaluations that lead to each draw
  // The share of the evaluations that go to moves of one argument alone.
  double single_share;
};

// Returns a column for each draw. The chains start at the `mode`, whose curvature shapes their
// proposals. If the sampler `integrates_scale`, under a prior that is flat in its logarithm, each
// draw has the best scale for its other arguments.
Columns sample(const Objective& objective, const Vector& mode, const Columns& curvature,
               bool integrates_scale, const Schedule& schedule, std::uint64_t seed);

}  // namespace gramian::fitting
