#include "gramian/solvers/state_space/sequential.hpp"

#include <numeric>

#include "gramian/linalg/jitter.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/shapes.hpp"
#include "gramian/solvers/state_space/small.hpp"

namespace gramian::state_space {
namespace {

// Rows of whole vectors, which are zero beyond their d entries and for `margin` before them.
struct PaddedRows {
  PaddedRows(Index rows, Index d, Index margin, double*& storage)
      : first(storage + round_up(margin, kWidth)), stride(stride_for(d, margin)) {
    storage += rows * stride;
  }
  static Index stride_for(Index d, Index margin) {
    return round_up(d, kWidth) + round_up(margin, kWidth);
  }
  GRAMIAN_INLINE double* operator[](Index i) const { return first + i * stride; }

  double* first;
  Index stride;
};

// The m and P of the recursion. A's tiles lie within `Reach` diagonals of the main one, so that a
// row times A^T is a sum of that row's shifted copies. Each row of P is zero after its own tile.
template <class Reach>
class RowRecursion {
 public:
  static Index storage_size(Index d, Index reach, Index columns) {
    return (2 * d + columns + 2 * reach + kVectorRows + 2) * PaddedRows::stride_for(d, reach);
  }

  // `storage` is borrowed, and holds `storage_size` zeros.
  RowRecursion(const Chain& chain, Reach reach, Index columns, double* storage)
      : shape_(chain),
        reach_(reach),
        d_(chain.d),
        columns_(columns),
        diagonals_(2 * reach + 1, d_, 0, storage),
        p_(d_, d_, reach, storage),
        predicted_(d_, d_, reach, storage),
        m_(columns, d_, reach, storage),
        vectors_(kVectorRows, d_, reach, storage) {
    std::copy_n(chain.h.data(), d_, h());
    std::iota(positions(), positions() + round_up(d_, kWidth), 0.0);
  }

  void load(ConstMatrix means, ConstMatrix covariance) const {
    copy(means, {m_[0], columns_, d_, m_.stride});
    shape_.tiles([&](const auto& loops, Index first, Index) {
      for (Index i = first; i < first + loops.size; ++i)
        std::copy_n(covariance.at(i), first + loops.size, p_[i]);
    });
  }

  void store(Matrix means, Matrix covariance) const {
    copy({m_[0], columns_, d_, m_.stride}, means);
    for_lower(shape_, [&](Index i, Index j) { covariance(i, j) = covariance(j, i) = p_[i][j]; });
  }

  // Takes in a point, given one lane of A and Q. Turns its values y (c,) into their innovations,
  // and returns the pivot. It works on a copy of the pointers, which no store can then change.
  GRAMIAN_FLATTEN double step(const double* a, const double* q, double noise, double* y) const {
    const RowRecursion local = *this;
    return local.take_in(a, q, noise, y);
  }

 private:
  static constexpr Index kVectorRows = 4;
  double* h() const { return vectors_[0]; }
  double* positions() const { return vectors_[1]; }
  double* ph() const { return vectors_[2]; }
  double* work() const { return vectors_[3]; }

  GRAMIAN_INLINE double take_in(const double* a, const double* q, double noise, double* y) const {
    for (Index k = 0; k < d_; k += kWidth) Vec(0.0).store(ph() + k);
    shape_.tiles([&](const auto& loops, Index first, Index offset) {
      loops.each([&](Index i) {
        loops.each([&](Index j) {
          diagonals_[reach_ + j - i][first + i] = a[(offset + i * loops.size + j) * kWidth];
        });
      });
    });
    shape_.tiles([&](const auto& loops, Index first, Index offset) {
      predict_rows(loops, first, a + offset * kWidth, q + offset * kWidth);
    });
    Vec sum = 0.0;
    for (Index k = 0; k < d_; k += kWidth) {
      Vec::load(work() + k).add_to(ph() + k);
      sum = fma(Vec::load(ph() + k), Vec::load(h() + k), sum);
    }
    const double pivot = noise + sum.sum(), precision = 1 / pivot;
    shape_.tiles([&](const auto& loops, Index first, Index offset) {
      update_rows(loops, first, q + offset * kWidth, precision);
    });
    for (Index j = 0; j < columns_; ++j) y[j] = update_mean(m_[j], y[j], precision);
    return pivot;
  }

  // The entries from k on of the row times A^T.
  GRAMIAN_INLINE Vec transformed(const double* row, Index k) const {
    Vec sum = Vec::load(diagonals_[0] + k) * Vec::load(row + k - reach_);
    for (Index s = 1; s <= 2 * reach_; ++s)
      sum = fma(Vec::load(diagonals_[s] + k), Vec::load(row + k + s - reach_), sum);
    return sum;
  }

  // The entries from k on, with zeros from `end` on.
  GRAMIAN_INLINE Vec before(Index end, Index k, Vec entries) const {
    return select(Vec::load(positions() + k) < static_cast<double>(end), entries, 0.0);
  }

  // Writes a tile's rows of A P A^T. Of the predicted P h, the terms in these rows go to `work`,
  // and those of their mirror images are added to `ph`.
  template <class Loops>
  GRAMIAN_INLINE void predict_rows(Loops loops, Index first, const double* a,
                                   const double* q) const {
    Vec rows[Loops::kMost], sums[Loops::kMost];
    loops.each([&](Index i) { sums[i] = 0.0; });
    for (Index k = 0; k < first + loops.size; k += kWidth) {
      loops.each([&](Index i) { rows[i] = transformed(p_[first + i], k); });
      Vec mirrored = 0.0;
      loops.each([&](Index i) {
        const auto of_a = [&](Index j) -> Vec { return a[(i * loops.size + j) * kWidth]; };
        const Vec entries = dot(loops, of_a, strided(rows));
        entries.store(predicted_[first + i] + k);
        sums[i] = fma(entries, Vec::load(h() + k), sums[i]);
        mirrored = fma(h()[first + i], entries, mirrored);
      });
      before(first, k, mirrored).add_to(ph() + k);
    }
    loops.each([&](Index i) {
      double sum = sums[i].sum();
      loops.each([&](Index j) { sum += q[(i * loops.size + j) * kWidth] * h()[first + j]; });
      work()[first + i] = sum;
    });
  }

  // The tile on the diagonal takes Q, and is made exactly symmetric.
  template <class Loops>
  GRAMIAN_INLINE void update_rows(Loops loops, Index first, const double* q,
                                  double precision) const {
    double gains[Loops::kMost];
    loops.each([&](Index i) { gains[i] = ph()[first + i] * precision; });
    for (Index k = 0; k < first; k += kWidth) {
      const Vec weights = Vec::load(ph() + k);
      loops.each([&](Index i) {
        const Vec entries = fnma(gains[i], weights, Vec::load(predicted_[first + i] + k));
        before(first, k, entries).store(p_[first + i] + k);
      });
    }
    for_lower(loops, [&](Index i, Index j) {
      const double entry = predicted_[first + i][first + j] + q[(i * loops.size + j) * kWidth];
      p_[first + i][first + j] = p_[first + j][first + i] = entry - gains[i] * ph()[first + j];
    });
  }

  // Returns the innovation.
  GRAMIAN_INLINE double update_mean(double* m, double y, double precision) const {
    Vec sum = 0.0;
    for (Index k = 0; k < d_; k += kWidth) {
      const Vec entries = transformed(m, k);
      entries.store(work() + k);
      sum = fma(entries, Vec::load(h() + k), sum);
    }
    const double innovation = y - sum.sum();
    for (Index k = 0; k < d_; k += kWidth)
      fma(Vec::load(ph() + k) * precision, innovation, Vec::load(work() + k)).store(m + k);
    return innovation;
  }

  BlockState shape_;
  Reach reach_;
  Index d_, columns_;
  PaddedRows diagonals_, p_, predicted_, m_, vectors_;
};

// Calls body(reach), with a constant of one if no tile is larger than an oscillator's 2 x 2.
template <class Body>
void with_reach(const StateForm& form, const Body& body) {
  const Index reach = form.largest_tile() - 1;
  reach <= 1 ? body(std::integral_constant<Index, 1>()) : body(reach);
}

// Takes the recursion through the chain from an earlier time, and adds its points to the summary.
// It stops and returns false at a pivot below kLeastPivot.
template <class Recursion>
bool run(const Recursion& recursion, const Chain& chain, double from, ConstMatrix b, Summary& out) {
  const Index c = b.cols, p = out.n_basis();
  const Vecs a(chain.form.entries()), q(chain.form.entries());
  const Scratch e(c);
  for (Index first = 0; first < chain.n; first += kWidth) {
    if (first % (32 * kWidth) == 0) checkpoint();
    double times[kWidth + 1] = {first > 0 ? chain.times[first - 1] : from};
    for (Index k = 0; k < kWidth; ++k) times[k + 1] = chain.times[std::min(first + k, chain.n - 1)];
    const Vec earlier = Vec::load(times), later = Vec::load(times + 1);
    chain.form.transitions({&earlier, &later, 1}, a.data(), q.data());
    double logdet = 0;
    for (Index i = first; i < std::min(first + kWidth, chain.n); ++i) {
      for (Index j = 0; j < c; ++j) e[j] = b(i, j) / chain.unit;
      const double noise = chain.total_noise(chain.variances[i]);
      const double pivot = recursion.step(doubles(a.data()) + i - first,
                                          doubles(q.data()) + i - first, noise, e.data());
      if (!(pivot >= kLeastPivot && std::isfinite(pivot))) return false;
      out.safe_pivots = out.safe_pivots && pivot >= (noise + chain.signal) * kSafePivot;
      logdet += std::log(pivot);
      for (Index j = 0; j < c; ++j) {
        const double weighted = e[j] / pivot;
        out.quad_diag[j] += weighted * e[j];
        for (Index k = 0; k < p; ++k) out.quad_basis[j * p + k] += weighted * e[c - p + k];
      }
    }
    out.logdet += logdet;
  }
  out.logdet += 2 * static_cast<double>(chain.n) * std::log(chain.unit);
  return true;
}

}  // namespace

SequentialFilter::SequentialFilter(StateForm form, Index columns, Index n_basis, double noise,
                                   double jitter)
    : form_(std::move(form)),
      noise_(noise),
      jitter_(jitter),
      summary_(columns, n_basis),
      means_(columns * form_.size()),
      covariance_(form_.size() * form_.size()) {
  set_identity({covariance_.data(), form_.size(), form_.size()});
}

SequentialFilter::SequentialFilter(const Filter& filter)
    : SequentialFilter(filter.chain().form, filter.scan().columns(), 0, filter.chain().noise,
                       filter.chain().jitter) {
  const Chain& chain = filter.chain();
  const Boundaries& boundaries = filter.scan().boundaries;
  if (chain.n == 0) return;
  time_ = chain.times[chain.n - 1];
  noise_share_ = chain.noise_share();
  summary_ = static_cast<const Summary&>(filter.scan());
  summary_.safe_pivots = summary_.safe_pivots && chain.near_noiseless();  // else none was looked at
  copy(boundaries.means(chain.chunks()).transposed(), {means_.data(), summary_.columns(), chain.d});
  copy(boundaries.covariance(chain.chunks()), {covariance_.data(), chain.d, chain.d});
}

std::optional<SequentialFilter> SequentialFilter::continued(const double* times,
                                                            const double* variances,
                                                            ConstMatrix b) const {
  if (b.rows == 0) return *this;
  if (times[0] < time()) return {};
  Chain chain(form_, times, variances, b.rows, noise_);
  chain.jitter = jitter_;
  SequentialFilter next = *this;
  const Matrix means(next.means_.data(), b.cols, chain.d);
  const Matrix covariance(next.covariance_.data(), chain.d, chain.d);
  bool holds = false;
  with_reach(form_, [&](auto reach) {
    using Recursion = RowRecursion<decltype(reach)>;
    const Index size = Recursion::storage_size(chain.d, reach, b.cols);
    const Scratch storage(size);
    std::fill_n(storage.data(), size, 0.0);
    const Recursion recursion(chain, reach, b.cols, storage.data());
    recursion.load(means, covariance);
    holds = run(recursion, chain, time_.value_or(times[0]), b, next.summary_);
    recursion.store(means, covariance);
  });
  next.time_ = times[b.rows - 1];
  next.noise_share_ = std::min(noise_share_, chain.noise_share());
  if (!holds || !next.summary_.is_well_conditioned(next.noise_share_)) return {};
  return next;
}

bool SequentialFilter::precedes(ConstMatrix q) const {
  for (Index j = 0; j < q.rows; ++j) {
    if (!time_ || q(j, 0) < *time_) return false;
  }
  return true;
}

// With v = A^T h, the mean is v^T m and the variance v^T P v + h^T Q h.
void SequentialFilter::forecast(ConstMatrix q, Index summand, double prior, Matrix means,
                                double* variances) const {
  const Chain chain(form_, nullptr, nullptr, 0, 0);
  const BlockState shape(chain);
  const std::vector<double> h = chain.observation(summand);
  const Index d = chain.d;
  const auto forecast_vector = [&](Index first, Index count, Vec* a, Vec* process_noise, Vec* v) {
    Vec from = time_.value_or(0), to = from;
    for (Index j = 0; j < count; ++j) doubles(&to)[j] = q(first + j, 0);
    form_.transitions({&from, &to, 1}, a, process_noise);
    const auto times_v = [&](const double* row) {
      return dot(shape, strided(v), [&](Index i) -> Vec { return row[i]; });
    };
    std::copy_n(h.data(), d, v);
    apply_transition<false>(shape, process_noise, v);
    Vec variance = times_v(h.data());
    std::copy_n(h.data(), d, v);
    apply_transition<true>(shape, a, v);
    for (Index k = 0; k < means.cols; ++k) {
      const Vec mean = times_v(&means_[k * d]) * chain.unit;
      for (Index j = 0; j < count; ++j) means(first + j, k) = doubles(&mean)[j];
    }
    if (variances == nullptr) return;
    for (Index i = 0; i < d; ++i) variance = fma(v[i], times_v(&covariance_[i * d]), variance);
    for (Index j = 0; j < count; ++j)
      variances[first + j] = std::clamp(doubles(&variance)[j] / chain.inverse_scale, 0.0, prior);
  };
  const double flops = chain.flops(q.rows, means.cols);
  parallel_ranges(q.rows, 32 * kWidth, flops, [&](Index first, Index size) {
    const Vecs a(form_.entries()), process_noise(form_.entries()), v(d);
    for (Index j = 0; j < size; j += kWidth) {
      forecast_vector(first + j, std::min(kWidth, size - j), a.data(), process_noise.data(),
                      v.data());
    }
  });
}

}  // namespace gramian::state_space
