// What the points on each side say about the state in every interval between them. With this
// table a query costs a search and a few small products, however many points there are.
#pragma once

#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

class Smoother {
 public:
  // The edges are those of the columns b (n, c). The chain must outlive this.
  Smoother(const Chain& chain, const Edges& edges, ConstMatrix b);

  // Doubles in the table for each point.
  static Index record_size(Index d, Index columns) { return d * (d + 2 + 2 * columns); }
  Index columns() const { return columns_; }

  // With k* = k(x, q[j]): means[j] = k*^T K^-1 b, and variances[j] = k** - k*^T K^-1 k*, within
  // [0, prior]. `variances` may be null. k is one summand of the kernel, unless that is negative.
  void predict(ConstMatrix q /* (m, 1) */, Index summand, double prior, Matrix means /* (m, c) */,
               double* variances /* (m,) */) const;
  // The derivatives by the query of both, for the whole kernel.
  void slopes(ConstMatrix q, Matrix means /* (m, c) */, double* variances /* (m,) */) const;
  // out (q, q2) = k(q, q2) - k(q, x) K^-1 k(x, q2); exactly symmetric if q2 has no data.
  void covariance(ConstMatrix q /* (m, 1) */, ConstMatrix q2, Matrix out) const;

 private:
  class Batch;

  // Interval i lies between the points i - 1 and i. Its record holds the P and the means of the
  // first, and the N, gain and pulls of the second with that point's own share in them. Symmetric
  // matrices are lower triangles, row by row.
  double* record(Index interval) const { return table_.data() + interval * stride_; }
  // Carries a state's error from one time to a later one, past the points first ... end - 1.
  void propagator(double from, double to, Index first, Index end, Matrix out) const;

  const Chain& chain_;
  Index columns_, stride_;
  Index information_, gain_, means_, pulls_;  // places in a record, which starts with P
  Buffer table_;
};

// out (n, count) = draws from the prior at ascending times (n,), given standard normal numbers
// (n, form.size(), count).
void draw(const StateForm& form, const double* times, const double* normals, Matrix out);

}  // namespace gramian::state_space
