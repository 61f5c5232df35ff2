#include "gramian/kernels/spectral/features.hpp"

#include "gramian/kernels/expression/pairs.hpp"
#include "gramian/kernels/formulas/circle.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/memory.hpp"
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

// For one query the waves fill the lanes. out is (rows, 1), or with `slopes` (rows, d).
void sum_at_one(ConstMatrix frequencies, ConstMatrix weights, ConstMatrix query, bool slopes,
                Matrix out) {
  const Index w = frequencies.rows, rows = weights.rows;
  const Scratch packed(Panels::size(query.cols, w)), filled(Panels::size(2, w)), pairs(2 * w);
  const Panels waves = Panels::packed(filled.data(), 2, w);
  fill_waves(query, pack(frequencies.transposed(), packed.data()), waves);
  unpack(waves, Matrix(pairs.data(), w, 2).transposed());
  if (!slopes) {
    for (Index r = 0; r < rows; ++r) out(r, 0) = dot(weights.at(r), pairs.data(), 2 * w);
    return;
  }
  const Scratch rates(rows * w), sums(rows * out.cols);
  for (Index r = 0; r < rows; ++r) {
    const double* own = weights.at(r);
    for (Index i = 0; i < w; ++i) {
      rates[r * w + i] = 2 * kPi * (own[2 * i + 1] * pairs[2 * i] - own[2 * i] * pairs[2 * i + 1]);
    }
  }
  const Matrix result(sums.data(), rows, out.cols);
  multiply(ConstMatrix(rates.data(), rows, w), frequencies, result, Update::kSet);
  copy(result, out);
}

}  // namespace

void sum_waves(ConstMatrix frequencies, ConstMatrix weights, Index shared, ConstMatrix q,
               bool slopes, Matrix out) {
  const Index m = q.rows, d = q.cols, w = weights.cols / 2, outputs = slopes ? d : 1;
  const Index groups = ceil_div(weights.rows, shared), blocks = ceil_div(m, kQueries);
  const double flops = (groups * (50.0 + 2.0 * d) + 4.0 * weights.rows * outputs) * w * m;
  if (m <= kFewQueries) {
    return parallel_for(groups * m, flops, [&](Index task) {
      const Index group = task / m, top = group * shared, j = task % m;
      const Index rows = std::min(shared, weights.rows - top);
      sum_at_one(frequencies.middle_rows(group * w, w), weights.middle_rows(top, rows),
                 q.middle_rows(j, 1), slopes, {out.at(top, j), rows, outputs, out.row_step, m});
    });
  }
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

}  // namespace gramian
