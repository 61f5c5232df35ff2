#include "gramian/kernels/features.hpp"

#include "gramian/kernels/circle.hpp"
#include "gramian/kernels/gram.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// A block of features: small enough to stay in cache between its making and its product.
constexpr Index kWaves = 64, kQueries = 48;

// The rows 2 i and 2 i + 1 of `waves` become the cosine and sine of frequency i at points (d, m).
void fill_waves(ConstMatrix frequencies, Panels points, Panels waves) {
  for (Index j = 0; j < points.cols; j += kLanes) {
    const double* panel = points.at(0, j);
    double* row = waves.at(0, j);
    for (Index i = 0; i < frequencies.rows; ++i, row += 2 * kLanes) {
      Vec turns[kVectors];
      GRAMIAN_UNROLL
      for (Index v = 0; v < kVectors; ++v) turns[v] = 0.0;
      for (Index c = 0; c < points.rows; ++c) {
        GRAMIAN_UNROLL
        for (Index v = 0; v < kVectors; ++v) {
          turns[v] = fma(Vec::load(panel + c * kLanes + v * kWidth), frequencies(i, c), turns[v]);
        }
      }
      GRAMIAN_UNROLL
      for (Index v = 0; v < kVectors; ++v) {
        Vec cosine, sine;
        on_circle(turns[v], cosine, sine);
        cosine.store(row + v * kWidth);
        sine.store(row + kLanes + v * kWidth);
      }
    }
  }
}

// The weights of the derivative along one axis, for that axis's column of frequencies.
void differentiate(ConstMatrix frequencies, ConstMatrix weights, Matrix out) {
  for (Index r = 0; r < weights.rows; ++r) {
    for (Index i = 0; i < frequencies.rows; ++i) {
      const double rate = 2 * kPi * frequencies(i, 0);
      out(r, 2 * i) = rate * weights(r, 2 * i + 1);
      out(r, 2 * i + 1) = -rate * weights(r, 2 * i);
    }
  }
}

}  // namespace

void sum_waves(ConstMatrix frequencies, ConstMatrix weights, Index shared, ConstMatrix q,
               bool slopes, Matrix out) {
  const Index m = q.rows, d = q.cols, w = weights.cols / 2, outputs = slopes ? d : 1;
  const Index groups = ceil_div(weights.rows, shared), blocks = ceil_div(m, kQueries);
  const double flops = (groups * (50.0 + 2.0 * d) + 4.0 * weights.rows * outputs) * w * m;
  parallel_for(groups * blocks, flops, [&](Index task) {
    const Index group = task / blocks, top = group * shared, left = task % blocks * kQueries;
    const Index rows = std::min(shared, weights.rows - top), cols = std::min(kQueries, m - left);
    const Scratch packed(Panels::size(d, cols)), features(Panels::size(2 * kWaves, cols));
    const Scratch turned(slopes ? rows * 2 * kWaves : 0);
    const Panels points = pack(q.middle_rows(left, cols).transposed(), packed.data());
    for (Index first = 0; first < w; first += kWaves) {
      checkpoint();
      const Index count = std::min(kWaves, w - first);
      const ConstMatrix own = frequencies.middle_rows(group * w + first, count);
      const ConstMatrix given = weights.block(top, 2 * first, rows, 2 * count);
      const Matrix derived(turned.data(), rows, 2 * count);
      const Panels waves = Panels::packed(features.data(), 2 * count, cols);
      fill_waves(own, points, waves);
      for (Index c = 0; c < outputs; ++c) {
        if (slopes) differentiate(own.middle_cols(c, 1), given, derived);
        multiply(slopes ? ConstMatrix(derived) : given, waves,
                 Panels::over(out.block(top, c * m + left, rows, cols)),
                 first == 0 ? Update::kSet : Update::kAdd);
      }
    }
  });
}

void gram_derivatives(const Points& x, const Points& q, Matrix out) {
  const GramView view(x, q);
  const Index d = x.kernel().dimension(), m = q.size();
  parallel_ranges(x.size(), 32, 10 * x.kernel().cost() * x.size() * m, [&](Index top, Index rows) {
    const Scratch sums(d * kLanes);
    double ones[kLanes];
    std::fill_n(ones, kLanes, 1.0);
    for (Index i = top; i < top + rows; ++i) {
      for (Index j = 0; j < m; j += kLanes) {
        std::fill_n(sums.data(), d * kLanes, 0.0);
        view.pull_back(i, 1, j, ones, {nullptr, sums.data()});
        copy(ConstMatrix(sums.data(), d, std::min(kLanes, m - j), kLanes),
             Matrix(out.at(i, j), d, std::min(kLanes, m - j), m));
      }
    }
  });
}

}  // namespace gramian
