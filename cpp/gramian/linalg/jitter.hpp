// The jitter ladder, which every solver climbs.
#pragma once

#include "gramian/linalg/llt.hpp"
#include "gramian/runtime/function_ref.hpp"

namespace gramian {

// A rung holds only if the matrix, scaled to a unit diagonal, has no eigenvalue below this.
constexpr double kSmallestEigenvalue = 1e-13;
// That is taken for granted if every squared pivot is above this share of its diagonal entry.
constexpr double kSafePivot = 1e-3;

struct Ladder {
  double floor = 0;  // the first rung; then 1e-12 and its tenfold multiples
  double ceiling = 1e-6;
  // Whether a noise below kSmallestEigenvalue may carry a rung, if rounding leaves an eighth.
  bool trusts_noise = false;
};

// Returns the lowest rung on which attempt(jitter) does not break down, or throws
// NotPositiveDefinite with the pivot at which the highest did.
double least_jitter(Ladder ladder, FunctionRef<Breakdown(double)> attempt);

// Judges a factorisation that ran to completion, which a singular matrix can do by luck.
//   diagonal (n,)       of the matrix, jitter included; zero for rows that are all zero
//   reciprocals (n,)    1 / L[i, i]
//   noise_share         the least share of a diagonal entry that is noise or jitter
//   solve               overwrites a vector b with K^-1 b
// Returns the weakest pivot if the smallest eigenvalue cannot be told from zero.
Breakdown check_min_eigenvalue(Index n, const double* diagonal, const double* reciprocals,
                               double noise_share, FunctionRef<void(double*)> solve,
                               bool trusts_noise = false);

}  // namespace gramian
