// Several starts of one objective: on threads of their own where the likelihood is small.
#pragma once

#include "gramian/fitting/objective.hpp"

namespace gramian::fitting {

struct Start {
  Columns candidates;  // a column each. The best is taken; the first is the proximal centre.
  Columns curvature;   // serves where the objective has none of its own; may be empty
};

// What to give a LikelihoodFunction as its `flops`: zero if threads should share each evaluation.
double concurrent_flops(const DenseProblem& problem);

// Moves each column of x to `Objective::profiled`, and returns the values there.
Vector profile_each(const Objective& objective, Columns& x);

std::vector<Optimum> maximize_each(const Objective& objective, const std::vector<Start>& starts,
                                   Stopping stopping);

}  // namespace gramian::fitting
