// The jitter ladder: the rising sequence of diagonal shifts, or rungs, that every solver tries
// until its factorisation succeeds.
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
  // Whether a noise below kSmallestEigenvalue suffices, if the smallest eigenvalue is at least an
  // eighth of it.
  bool trusts_noise = false;
};

// Returns the lowest rung on which attempt(jitter) does not break down, or throws
// NotPositiveDefinite with the pivot at which the highest did.
double least_jitter(Ladder ladder, FunctionRef<Breakdown(double)> attempt);

// Checks a factorisation that ran to completion, as rounding can let that of a singular matrix do.
// Where neither the noise nor the pivots settle it, inverse iteration estimates the eigenvalue.
//   diagonal (n,)       of the matrix, jitter included; zero for rows that are all zero
//   reciprocals (n,)    1 / L[i, i]
//   noise_share         the least share of a diagonal entry that is noise or jitter
//   solve               overwrites a vector b with K^-1 b
// Returns the relatively smallest pivot if the smallest eigenvalue cannot be told from zero.
Breakdown check_min_eigenvalue(Index n, const double* diagonal, const double* reciprocals,
                               double noise_share, FunctionRef<void(double*)> solve,
                               bool trusts_noise = false);

}  // namespace gramian
