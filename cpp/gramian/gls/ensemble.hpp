// Universal kriging by several dense models of the same data, in one pass over them.
#pragma once

#include <vector>

#include "gramian/gls/trend.hpp"
#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/linalg/cholesky.hpp"

namespace gramian {

// One model of t targets, whose trend has p terms. Its kernel calls no Python.
struct EnsembleMember {
  const Cholesky* factor;
  const Points* x;
  ConstMatrix solved;  // (n, t + p): K^-1 [y, H]
  ConstMatrix alpha;   // (n, t): K^-1 (y - trend)
  TrendEstimate trend;
  const double* scales;  // (t,), of the targets' variances
  double noise;
  bool is_stationary;
};

struct EnsembleQueries {
  ConstMatrix q;      // (m, d)
  ConstMatrix h;      // (m, p): the trend's basis there
  const double* d_h;  // (m, d, p): its derivatives, or null if they are zero
  bool with_noise;
};

// Contiguous arrays with a first axis for the members. The derivatives may both be null.
struct EnsembleResults {
  double *means, *variances;      // (members, m, t)
  double *d_means, *d_variances;  // (members, m, d, t)
};

void predict_ensemble(const std::vector<EnsembleMember>& members, const EnsembleQueries& queries,
                      const EnsembleResults& results);

}  // namespace gramian
