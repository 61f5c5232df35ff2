// Predictions between the points, from a table of the filter's m and P and the smoother's r and N.
// A query costs a search and a few small products, however many points there are.
#pragma once

#include "gramian/solvers/state_space/filter.hpp"

namespace gramian::state_space {

class Smoother {
 public:
  // The boundaries are those of the columns b (n, c). The filter must outlive this. Without
  // `for_variances` the table is much smaller, and gives only the means of `predict`. It serves
  // only queries that lie in the intervals from `first_interval` to `last_interval`, within [0, n].
  Smoother(const Filter& filter, const Boundaries& boundaries, ConstMatrix b, bool for_variances,
           Index first_interval, Index last_interval);

  // Doubles in the table for each point.
  static Index record_size(Index d, Index columns, bool for_variances) {
    return d * (2 * columns + (for_variances ? d + 1 : 0));
  }
  bool has_variances() const { return stride_ > covariance_; }
  Index columns() const { return columns_; }

  // With k* = k(x, q[j]): means[j] = k*^T K^-1 b, and variances[j] = k** - k*^T K^-1 k*, within
  // [0, prior]. `variances` may be null. k is one summand of the kernel, unless that is negative.
  void predict(ConstMatrix q /* (m, 1) */, Index summand, double prior, Matrix means /* (m, c) */,
               double* variances /* (m,) */) const;
  // The derivatives of the means and the variances by the query, for the whole kernel.
  void input_gradients(ConstMatrix q, Matrix means /* (m, c) */,
                       double* variances /* (m,) */) const;

 private:
  class QueryBatch;

  // Interval i lies between the points i - 1 and i. Its record holds the smoothed means and the P
  // of point i - 1, which are zero if there is none, and the r and N of point i, with that point's
  // observation included. Symmetric matrices are lower triangles, row by row. A near-noiseless
  // chain has a root of N instead, as the rounding of N itself would swamp a variance.
  double* record(Index interval) const {
    return table_.data() + (interval - first_record_) * stride_;
  }
  // Whether cancellation in P - P N P may have cost this variance half of its digits, and more than
  // the n eps of the prior variance that any solver may lose. Both variances are in chain units.
  bool is_inaccurate(double filtered_variance, double variance) const;
  // Replaces the variances of these queries with those of the square-root smoother.
  void recompute(ConstMatrix q, const double* h, std::vector<Index>& rows, double prior,
                 double* variances) const;

  const Filter& filter_;
  const Chain& chain_;
  Index columns_, stride_;
  // Places in a record, which starts with the means.
  Index adjoints_, covariance_, adjoint_variance_;
  // The groups of chunks that the table holds, and the interval that it begins with.
  Index first_group_, groups_, first_record_;
  Buffer table_;
  // The rounding error of a variance, over eps times the filtered variance: an estimate.
  double error_growth_ = 0;
};

}  // namespace gramian::state_space
