// The line is cut into segments at the queries. Given the state x at its start, a segment's points
// act like at most d observations R x, and the state at its end is Phi x plus a term of covariance
// L L^T. The ordinary recursions find R, Phi and L at O(d^2) a point, so that the O(d^3) of a
// square-root update is paid once a segment. Their rounding perturbs the model slightly, and cannot
// make the result indefinite. A near-noiseless chain has a segment for each point.
#include "gramian/solvers/state_space/square_root.hpp"

#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/group.hpp"
#include "gramian/solvers/state_space/shapes.hpp"
#include "gramian/solvers/state_space/small.hpp"

namespace gramian::state_space {
namespace {

// A smaller sum of squares may have lost digits to underflow, and counts as zero.
constexpr double kLeastSquare = 1e-280;
// Below this, G is far too small to change any covariance.
constexpr double kNegligibleGain = 1e-20;
// The segments that are prepared together number at most this, and hold about this many doubles.
constexpr Index kMostSegments = 256, kNumbersAtOnce = 1 << 18;
// About as many segments as a filter without noise takes to forget a query.
constexpr Index kBurnInPatience = 64;

// The R, Phi and L of consecutive segments.
class SegmentModels {
 public:
  SegmentModels(const Chain& chain, Index capacity)
      : chain_(chain), d_(chain.d), storage_(round_up(capacity, kWidth) * 3 * d_ * d_) {}

  Matrix r(Index k) const { return square(3 * k); }
  Matrix phi_transposed(Index k) const { return square(3 * k + 1); }
  Matrix l(Index k) const { return square(3 * k + 2); }

  void prepare(const std::vector<Segment>& segments) const {
    const auto count = static_cast<Index>(segments.size());
    const Index points = segments.back().first + segments.back().count - segments.front().first;
    const double flops = chain_.flops(points + count, d_);
    parallel_ranges(count, kWidth, flops, [&](Index first, Index size) {
      Segments lanes;
      Index longest = 0;
      for (Index lane = 0; lane < kWidth; ++lane) {
        lanes[lane] = segments[first + std::min(lane, size - 1)];
        longest = std::max(longest, lanes[lane].count);
      }
      if (chain_.near_noiseless() || longest == 0) return from_transitions(lanes, first);
      from_recursions(lanes, longest + 1, first);
    });
  }

 private:
  Matrix square(Index k) const { return {storage_.data() + k * d_ * d_, d_, d_}; }

  // With no point after a segment's start, Phi is A and L is a root of Q.
  void from_transitions(const Segments& lanes, Index first) const {
    const Index entries = chain_.form.entries();
    const Vecs storage(2 * entries);
    Vec from, to, *a = storage.data(), *q = a + entries;
    for (Index lane = 0; lane < kWidth; ++lane) {
      doubles(&from)[lane] = lanes[lane].from;
      doubles(&to)[lane] = lanes[lane].to;
    }
    chain_.form.transitions({&from, &to, 1}, a, q);
    std::fill_n(r(first).data, kWidth * 3 * d_ * d_, 0.0);
    for (const auto& [row, size, offset] : chain_.form.tiles()) {
      const auto block = [row = row, size = size](Matrix whole) {
        return whole.middle_rows(row, size).middle_cols(row, size);
      };
      for (Index lane = 0; lane < kWidth; ++lane) {
        const ConstMatrix tile = lane_of({a + offset, size}, lane, size);
        const Matrix out = block(phi_transposed(first + lane));
        for (Index i = 0; i < size; ++i) {
          for (Index j = 0; j < size; ++j) out(j, i) = tile(i, j);
        }
        semidefinite_root(lane_of({q + offset, size}, lane, size), block(l(first + lane)));
      }
    }
  }

  // R is the triangle of the standardised innovations' response to x, by modified Gram-Schmidt.
  void from_recursions(const Segments& lanes, Index steps, Index first) const {
    const Index d = d_;
    Group g(chain_, lanes, steps);
    std::fill_n(g.covariances[-1], d * d, 0.0);
    g.filter(false);
    const Vecs responses(d * steps), phi(d * d), triangle(d * d);
    const Index response_steps =
        g.initial_state_response(kNegligibleGain, responses.data(), phi.data());
    const auto mode = FloatMode::flushing(true);
    for (Index i = 0; i < d; ++i) {
      const Vec* response = &responses[i * steps];
      const Vec square = g.weighted_dot(response, response, response_steps);
      const Vec inverse = select(square < kLeastSquare, 0.0, Vec(1.0) / square);
      const Vec scale = sqrt(inverse);
      std::fill_n(&triangle[i * d], i, 0.0);
      triangle[i * d + i] = square * scale;
      for (Index j = i + 1; j < d; ++j) {
        Vec* other = &responses[j * steps];
        const Vec product = g.weighted_dot(response, other, response_steps),
                  share = product * inverse;
        triangle[i * d + j] = product * scale;
        for (Index t = 0; t < response_steps; ++t) other[t] = fnma(share, response[t], other[t]);
      }
    }
    for (Index lane = 0; lane < kWidth; ++lane) {
      const Matrix lane_r = r(first + lane), lane_phi = phi_transposed(first + lane);
      for (Index i = 0; i < d; ++i) {
        for (Index j = 0; j < d; ++j) {
          lane_r(i, j) = doubles(&triangle[i * d + j])[lane];
          lane_phi(j, i) = doubles(&phi[i * d + j])[lane];
        }
      }
      semidefinite_root(lane_of({g.covariances[steps - 1], d}, lane, d), l(first + lane));
    }
  }

  const Chain& chain_;
  Index d_;
  Buffer storage_;
};

// S, and the G and W that lead back to the last query. `Loops` gives the size of the state.
template <class Loops>
class SquareRootFilter {
 public:
  explicit SquareRootFilter(Loops loops)
      : loops_(loops), array_(2 * d(), 2 * d()), w_(d(), d()), work_(d() + 2, 2 * d()) {
    fill(*array_, 0);
    fill(*w_, 0);
    set_identity(s_transposed());
  }

  // Starts anew from this P, at a time that is independent of the last query.
  void restart(ConstMatrix p) const {
    semidefinite_root(p, s_transposed().transposed());
    fill(g_transposed(), 0);
  }

  bool has_forgotten_query() const {
    for (Index k = 0; k < d(); ++k) {
      const double* g = row(k) + d();
      if (gramian::dot(g, g, d()) > kNegligibleGain * kNegligibleGain) return false;
    }
    return true;
  }

  // Potter's update for one observation h^T x with this noise variance.
  GRAMIAN_FLATTEN void observe(const double* h, double noise) const {
    double *v = work_->data, *sum = v + 2 * d(), s = noise;
    project(h, v);
    loops_.each([&](Index k) { s += v[k] * v[k]; });
    if (s < kLeastSquare) return;
    const double factor = 1 / (s + std::sqrt(s) * std::sqrt(noise));
    std::fill_n(sum, 2 * d(), 0.0);
    loops_.each([&](Index k) { add(v[k], row(k), sum, 0); });
    loops_.each([&](Index k) { add(-factor * v[k], sum, row(k), 0); });
  }

  // Householder reflections take [Phi S, L; G, 0] to [S, 0; G, D], and W gains D D^T.
  GRAMIAN_FLATTEN void propagate(ConstMatrix phi_transposed, ConstMatrix l) const {
    const Matrix moved(work_->data, d(), d());
    update(moved, Update::kSet, s_transposed(), {phi_transposed.data, d(), d()});
    loops_.each([&](Index k) {
      loops_.each([&](Index i) {
        row(k)[i] = moved(k, i);
        row(d() + k)[i] = l(i, k);
        row(d() + k)[d() + i] = 0;
      });
    });
    loops_.each([&](Index i) { reflect(i); });
    const Matrix d_transposed = quarter(1, 1);
    update({w_->data, d(), d()}, Update::kAdd, d_transposed.transposed(), d_transposed);
  }

  // Writes v = S^T h.
  void project(const double* h, double* v) const {
    loops_.each([&](Index k) {
      double sum = 0;
      loops_.each([&](Index i) { sum += row(k)[i] * h[i]; });
      v[k] = sum;
    });
  }

  // Writes G^T and W, and makes the present time the last query.
  void mark_query(double* g_out, double* w_out) const {
    loops_.each([&](Index k) { std::copy_n(row(k) + d(), d(), g_out + k * d()); });
    std::copy_n(w_->data, d() * d(), w_out);
    std::fill_n(w_->data, d() * d(), 0.0);
    set_identity(g_transposed());
  }

 private:
  Index d() const { return loops_.size; }
  // The array is held transposed, so that each update combines whole rows.
  double* row(Index k) const { return array_->data + k * 2 * d(); }
  Matrix quarter(Index i, Index j) const { return {row(i * d()) + j * d(), d(), d(), 2 * d(), 1}; }
  Matrix s_transposed() const { return quarter(0, 0); }
  Matrix g_transposed() const { return quarter(0, 1); }

  void add(double factor, const double* from, double* to, Index first) const {
    for (Index c = first; c < 2 * d(); ++c) to[c] += factor * from[c];
  }

  // Zeroes column i below the diagonal. As L is a triangle, only d entries there need it.
  void reflect(Index i) const {
    double below = 0, *sum = work_->data;
    loops_.each([&](Index k) { below += row(i + 1 + k)[i] * row(i + 1 + k)[i]; });
    if (below >= kLeastSquare) {
      const double pivot = row(i)[i], norm = std::copysign(std::sqrt(pivot * pivot + below), pivot);
      row(i)[i] = pivot + norm;
      const double factor = 1 / (norm * row(i)[i]);
      std::fill_n(sum, 2 * d(), 0.0);
      for (Index k = i; k <= i + d(); ++k) add(row(k)[i], row(k), sum, i + 1);
      for (Index k = i; k <= i + d(); ++k) add(-factor * row(k)[i], sum, row(k), i + 1);
      row(i)[i] = -norm;
    }
    loops_.each([&](Index k) { row(i + 1 + k)[i] = 0; });
  }

  Loops loops_;
  ScratchMatrix array_, w_, work_;
};

// Cuts the line into segments, each of which ends at a query or at the next segment's first point.
class Segmenter {
 public:
  Segmenter(const Chain& chain, const double* queries, Index m)
      : chain_(chain),
        queries_(queries),
        m_(m),
        time_(chain.n > 0 ? std::min(chain.times[0], queries[0]) : queries[0]) {
    find_stop();
  }

  bool past_queries() const { return query_ == m_; }
  bool finished() const { return past_queries() && point_ == chain_.n; }

  // Goes on to the last chunk boundary before the next query, and returns it if that lies ahead.
  std::optional<Index> skip_chunks() {
    if (stop_ == point_ || stop_ / chain_.length * chain_.length <= point_) return {};
    const Index boundary = stop_ / chain_.length;
    point_ = boundary * chain_.length;
    time_ = chain_.times[point_ - 1];
    return boundary;
  }

  // As `skip_chunks`, for a near-noiseless chain, whose P can be too close to singular to give an
  // accurate root: goes on to a burn-in before the next query, and returns whether one lies ahead.
  bool skip_to_burn_in(const Scan& scan) {
    Index boundary = stop_ / std::max<Index>(chain_.length, 1);
    const auto is_settled = [&] { return boundary > 0 && scan.forgetful[(boundary - 1) / kWidth]; };
    if (!is_settled()) boundary = (boundary - 1) / kWidth * kWidth;  // the end of the group before
    const Index first = boundary * chain_.length - scan.burn_in;
    if (!is_settled() || first <= point_) return false;
    point_ = first;
    time_ = chain_.times[point_];
    return true;
  }

  // Writes the next segment, and returns whether it ends at a query.
  bool next(Segment& out) {
    Index count = std::min(stop_ - point_, chain_.length);
    if (chain_.near_noiseless() && count > 0) count = chain_.times[point_] == time_ ? 1 : 0;
    out = {time_, time_, point_, count};
    point_ += count;
    if (point_ < stop_ || past_queries()) {
      out.to = time_ = chain_.times[std::min(point_, chain_.n - 1)];
      return false;
    }
    out.to = time_ = queries_[query_++];
    find_stop();
    return true;
  }

 private:
  void find_stop() {
    const double *times = chain_.times, *end = times + chain_.n;
    stop_ =
        (past_queries() ? end : std::upper_bound(times + point_, end, queries_[query_])) - times;
  }

  const Chain& chain_;
  const double* queries_;
  Index m_;
  double time_;
  Index point_ = 0, query_ = 0;  // the next of each
  Index stop_ = 0;               // the first point after the next query
};

// Writes v (m, d), and G^T and W (m + 1, d, d), whose last lead back from the end of the line.
// Points are skipped where the last query is forgotten and the next is far.
template <class Loops>
void filter_forwards(Loops loops, const Filter& filter, const double* h, Segmenter segmenter,
                     double* v, double* g_transposed, double* w) {
  const Chain& chain = filter.chain();
  const Index d = loops.size;
  const Index capacity = std::clamp(kNumbersAtOnce / (3 * d * d), 2 * kWidth, kMostSegments);
  const SquareRootFilter<Loops> state(loops);
  const SegmentModels models(chain, capacity);
  std::vector<Segment> segments;
  std::vector<char> ends_at_query;
  // How many segments may follow a query before the next check of whether it has been forgotten.
  Index patience = kWidth;
  Index j = 0;  // the next query
  while (!segmenter.finished()) {
    if (!state.has_forgotten_query()) {
      patience = std::min(2 * patience, capacity);
    } else if (segmenter.past_queries()) {
      break;
    } else if (chain.near_noiseless()) {
      const bool skips = segmenter.skip_to_burn_in(filter.scan());
      if (skips) state.restart(filter.scan().boundaries.covariance(0));
      patience = std::min(capacity, skips ? kBurnInPatience : 2 * patience);
    } else if (const std::optional<Index> boundary = segmenter.skip_chunks()) {
      state.restart(filter.scan().boundaries.covariance(*boundary));
    }
    segments.clear();
    ends_at_query.clear();
    for (Index k = 0, run = 0; k < capacity && run < patience && !segmenter.finished(); ++k) {
      ends_at_query.push_back(segmenter.next(segments.emplace_back()) ? 1 : 0);
      run = ends_at_query.back() != 0 ? 0 : run + 1;
    }
    checkpoint();
    models.prepare(segments);
    const auto mode = FloatMode::flushing(true);
    for (Index k = 0; k < static_cast<Index>(segments.size()); ++k) {
      const Segment& segment = segments[k];
      if (segment.count > 0 && chain.near_noiseless()) {
        state.observe(chain.h.data(), chain.total_noise(chain.variances[segment.first]));
      } else if (segment.count > 0) {
        loops.each([&](Index i) { state.observe(models.r(k).at(i), 1); });
      }
      state.propagate(models.phi_transposed(k), models.l(k));
      if (ends_at_query[k] == 0) continue;
      state.project(h, v + j * d);
      state.mark_query(g_transposed + j * d * d, w + j * d * d);
      ++j;
    }
  }
  state.mark_query(g_transposed + j * d * d, w + j * d * d);
}

}  // namespace

JointPosterior::JointPosterior(const Filter& filter, const double* h, const double* queries,
                               Index m)
    : d_(filter.chain().d), v_(m * d_), cv_(m * d_), g_transposed_((m + 1) * d_ * d_) {
  if (m == 0) return;
  const Buffer w((m + 1) * d_ * d_);
  with_size(d_, [&](const auto& loops) {
    const Index d = loops.size;
    filter_forwards(loops, filter, h, Segmenter(filter.chain(), queries, m), v_.data(),
                    g_transposed_.data(), w.data());
    const ScratchMatrix identity(d, d), product(d, d);
    set_identity(*identity);
    const double* later_c = identity->data;
    for (Index j = m; j > 0; --j) {
      if (j % kMostSegments == 0) checkpoint();
      const auto mode = FloatMode::flushing(true);
      const Matrix g(g_transposed(j).data, d, d), c(w.data() + j * d * d, d, d);
      update({product->data, d, d}, Update::kSet, {later_c, d, d}, g);
      update(c, Update::kAdd, g.transposed(), {product->data, d, d});
      update({cv_.data() + (j - 1) * d, 1, d}, Update::kSet, {v(j - 1), 1, d}, c);
      later_c = c.data;
    }
  });
}

}  // namespace gramian::state_space
