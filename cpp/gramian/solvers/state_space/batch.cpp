#include "gramian/solvers/state_space/batch.hpp"

#include <cmath>

namespace gramian::state_space {
namespace {

// For each query, the number of times that are not later. All are bisected in step, so that their
// cache misses overlap, and only within the span of the batch, which is short if they are sorted.
void locate(const double* times, Index n, const double* queries, Index count, Index* out) {
  const auto [least, most] = std::minmax_element(queries, queries + count);
  const double* first = std::upper_bound(times, times + n, *least);
  std::fill_n(out, count, first - times);
  for (Index span = std::upper_bound(first, times + n, *most) - first; span > 0; span /= 2) {
    const Index half = span / 2, step = span - half;
    for (Index j = 0; j < count; ++j)
      out[j] += step * static_cast<Index>(times[out[j] + half] <= queries[j]);
  }
}

}  // namespace

Smoother::QueryBatch::QueryBatch(const Smoother& smoother, ConstMatrix q, const double* h,
                                 const double* diffusion, bool before)
    : smoother_(smoother),
      d_(smoother.chain_.d),
      size_(q.rows),
      count_(ceil_div(size_, kWidth)),
      h_(d_ * count_),
      a_prev_(count_ * smoother.chain_.form.entries()),
      a_next_(count_ * smoother.chain_.form.entries()),
      h_prev_(d_ * count_),
      ph_next_(d_ * count_),
      ph_(d_ * count_),
      smoothed_h_(d_ * count_) {
  const Chain& chain = smoother.chain_;
  const Vecs last(count_), at_query(count_), next(count_),
      process_noise(count_ * chain.form.entries());
  double* queries = doubles(at_query.data());
  for (Index j = 0; j < count_ * kWidth; ++j) queries[j] = q(std::min(j, size_ - 1), 0);
  double* sought = doubles(next.data());
  for (Index j = 0; j < count_ * kWidth; ++j) {
    sought[j] = before ? std::nextafter(queries[j], -HUGE_VAL) : queries[j];
  }
  locate(chain.times, chain.n, sought, count_ * kWidth, intervals_);
  for (Index j = 0; j < count_ * kWidth; ++j) {
    const Index i = intervals_[j];
    prefetch(smoother.record(i));
    prefetch(smoother.record(i + 1) - 1);
    doubles(last.data())[j] = i > 0 ? chain.times[i - 1] : queries[j];
    doubles(next.data())[j] = i < chain.n ? chain.times[i] : queries[j];
  }
  chain.form.transitions({last.data(), at_query.data(), count_}, a_prev_.data(),
                         process_noise.data());
  chain.form.transitions({at_query.data(), next.data(), count_}, a_next_.data(), nullptr);
  for (Index i = 0; i < d_; ++i) std::fill_n(&h_[i * count_], count_, h[i]);
  apply(a_prev_, true, h_, h_prev_);
  apply(process_noise, false, h_, ph_);
  // Before the first point, all of the state's covariance counts as process noise.
  Vec* const is_first = last.data();
  for (Index j = 0; j < count_ * kWidth; ++j) doubles(is_first)[j] = intervals_[j] == 0 ? 1 : 0;
  for (Index i = 0; i < d_; ++i) {
    const Vec added = diffusion != nullptr ? diffusion[i] : 0.0;
    Vec* sum = &ph_[i * count_];
    for (Index v = 0; v < count_; ++v) sum[v] = fma(is_first[v], h[i], sum[v] + added);
  }
  apply(a_next_, false, ph_, ph_next_);
}

void Smoother::QueryBatch::means(Matrix out) const {
  const Vecs sums(count_), m(count_), r(count_);
  for (Index column = 0; column < out.cols; ++column) {
    std::fill_n(sums.data(), count_, 0.0);
    for (Index i = 0; i < d_; ++i) {
      gather(column * d_ + i, m.data());
      gather(smoother_.adjoints_ + column * d_ + i, r.data());
      for (Index v = 0; v < count_; ++v) {
        sums[v] = fma(h_prev_[i * count_ + v], m[v], fma(ph_next_[i * count_ + v], r[v], sums[v]));
      }
    }
    for (Index j = 0; j < size_; ++j)
      out(j, column) = doubles(sums.data())[j] * smoother_.chain_.unit;
  }
}

// P h = (A P A^T + Q) h, from the last point's P.
void Smoother::QueryBatch::predict_covariance() {
  const Vecs moved(d_ * count_);
  apply_triangle(smoother_.covariance_, Side::kBoth, h_prev_, smoothed_h_);
  apply(a_prev_, false, smoothed_h_, moved);
  for (Index k = 0; k < d_ * count_; ++k) ph_[k] = ph_[k] + moved[k];
}

void Smoother::QueryBatch::smooth_covariance() {
  predict_covariance();
  apply(a_next_, false, ph_, ph_next_);
  const Vecs weighted(d_ * count_);
  if (smoother_.chain_.near_noiseless()) {
    apply_triangle(smoother_.adjoint_variance_, Side::kUpper, ph_next_, smoothed_h_);
    apply_triangle(smoother_.adjoint_variance_, Side::kLower, smoothed_h_, weighted);
  } else {
    apply_triangle(smoother_.adjoint_variance_, Side::kBoth, ph_next_, weighted);
  }
  apply(a_next_, true, weighted, smoothed_h_);
  for (Index k = 0; k < d_ * count_; ++k) smoothed_h_[k] = h_[k] - smoothed_h_[k];
}

void Smoother::QueryBatch::gather(Index k, Vec* to) const {
  const Index first = smoother_.first_record_, stride = smoother_.stride_;
  const double* entries = smoother_.record(first) + k;
  for (Index j = 0; j < count_ * kWidth; ++j)
    doubles(to)[j] = entries[(intervals_[j] - first) * stride];
}

void Smoother::QueryBatch::apply(const Vecs& a, bool transposed, const Vecs& x,
                                 const Vecs& out) const {
  const StateForm& form = smoother_.chain_.form;
  const Index count = count_, step = form.entries();
  std::fill_n(out.data(), d_ * count, 0.0);
  for (const auto& [first, size, offset] : form.tiles()) {
    for (Index i = 0; i < size; ++i) {
      for (Index k = 0; k < size; ++k) {
        const Vec* entries = &a[offset + (transposed ? k * size + i : i * size + k)];
        const Vec* from = &x[(first + k) * count];
        Vec* to = &out[(first + i) * count];
        for (Index v = 0; v < count; ++v) to[v] = fma(entries[v * step], from[v], to[v]);
      }
    }
  }
}

void Smoother::QueryBatch::apply_triangle(Index place, Side side, const Vecs& x,
                                          const Vecs& out) const {
  const Vecs entries(count_);
  const auto add = [&](Index i, Index k) {
    Vec* to = &out[i * count_];
    for (Index v = 0; v < count_; ++v) to[v] = fma(entries[v], x[k * count_ + v], to[v]);
  };
  std::fill_n(out.data(), d_ * count_, 0.0);
  for (Index i = 0; i < d_; ++i) {
    for (Index k = 0; k <= i; ++k) {
      gather(place++, entries.data());
      if (side != Side::kUpper || k == i) add(i, k);
      if (side != Side::kLower && k < i) add(k, i);
    }
  }
}

}  // namespace gramian::state_space
