// Both sets of queries are sorted together, and each column of the result is a recursion over them.
// See square_root.hpp for the notation.
#include "gramian/solvers/state_space/covariance.hpp"

#include "gramian/runtime/lanes.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/order.hpp"
#include "gramian/solvers/state_space/square_root.hpp"

namespace gramian::state_space {
namespace {

// A covariance below this share of the prior variance is dropped, long before it could become
// subnormal.
constexpr double kNegligible = 1e-100;
constexpr Index kColumnsAtOnce = 32;

// For the queries j from columns[0] forwards to the last, or backwards to the first, calls
// visit(j, covariances, reached) with the covariances of j and the columns reached so far.
template <class Visit>
void for_rows(const Chain& chain, const JointPosterior& joint, Index m,
              const std::vector<Index>& columns, bool forwards, const Visit& visit) {
  const auto width = static_cast<Index>(columns.size());
  const Index d = chain.d, vectors = ceil_div(width, kWidth), step = forwards ? 1 : -1;
  const double floor = kNegligible * chain.signal;
  const Vecs first(d * vectors), second(d * vectors), sums(vectors);
  Vec *x = first.data(), *next = second.data();
  std::fill_n(x, d * vectors, 0.0);
  const auto combine = [&](const double* weights, Index stride, Vec* out) {
    for (Index v = 0; v < vectors; ++v) {
      Vec sum = 0.0;
      for (Index k = 0; k < d; ++k) sum = fma(weights[k * stride], x[k * vectors + v], sum);
      out[v] = select(abs(sum) < floor, 0.0, sum);
    }
  };
  Index reached = 0;
  for (Index j = columns[0]; j >= 0 && j < m; j += step) {
    if (reached > 0) {
      const Matrix g = forwards ? joint.g_transposed(j) : joint.g_transposed(j + 1).transposed();
      for (Index i = 0; i < d; ++i) combine(g.at(i), g.col_step, next + i * vectors);
      std::swap(x, next);
    }
    if (reached < width && columns[reached] == j) {
      const double* start = forwards ? joint.v(j) : joint.cv(j);
      for (Index i = 0; i < d; ++i) doubles(x + i * vectors)[reached] = start[i];
      ++reached;
    }
    combine(forwards ? joint.cv(j) : joint.v(j), 1, sums.data());
    visit(j, doubles(sums.data()), reached);
  }
}

}  // namespace

void covariance(const Filter& filter, ConstMatrix q, ConstMatrix q2, Matrix out) {
  // Each column visits all queries, so the columns are the smaller set.
  if (q2.data != nullptr && q2.rows > q.rows) return covariance(filter, q2, q, out.transposed());
  const Chain& chain = filter.chain();
  const bool same = q2.data == nullptr;
  const Index d = chain.d, m = q.rows + q2.rows, first_column = same ? 0 : q.rows;
  std::vector<double> given(m), times(m);
  for (Index j = 0; j < m; ++j) given[j] = j < q.rows ? q(j, 0) : q2(j - q.rows, 0);
  std::vector<Index> order(m), columns;
  sort_times(given.data(), m, times.data(), order.data());
  for (Index j = 0; j < m; ++j) {
    if (order[j] >= first_column) columns.push_back(j);
  }

  const JointPosterior joint(filter, chain.h.data(), times.data(), m);
  const auto total = static_cast<Index>(columns.size());
  const double scale = chain.unit * chain.unit;
  parallel_ranges(total, kColumnsAtOnce, 8.0 * d * d * total * m, [&](Index first, Index width) {
    std::vector<Index> task_columns(&columns[first], &columns[first] + width);
    const auto write = [&](Index j, const double* covariances, Index reached) {
      if (order[j] >= q.rows) return;
      for (Index k = 0; k < reached; ++k) {
        const Index i = order[task_columns[k]] - first_column;
        out(order[j], i) = covariances[k] * scale;
        if (same) out(i, order[j]) = covariances[k] * scale;
      }
    };
    for_rows(chain, joint, m, task_columns, true, write);
    if (same) return;
    std::reverse(task_columns.begin(), task_columns.end());
    for_rows(chain, joint, m, task_columns, false, write);
  });
}

}  // namespace gramian::state_space
