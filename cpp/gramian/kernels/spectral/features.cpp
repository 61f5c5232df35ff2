#include "gramian/kernels/spectral/features.hpp"

#include "gramian/kernels/expression/pairs.hpp"
#include "gramian/kernels/formulas/circle.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// A block of features: small enough to stay in cache between its making and its product.
constexpr Index kFrequencies = 64, kQueries = 48;

// Rows 2 i and 2 i + 1 of `features` become the cosine and sine of frequency i at points (d, m).
void fill_features(ConstMatrix frequencies, Panels points, Panels features) {
  for (Index j = 0; j < points.cols; j += kLanes) {
    const double* panel = points.at(0, j);
    double* row = features.at(0, j);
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
        sincos_turns(turns[v], cosine, sine);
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

// For one query the frequencies fill the lanes. out is (rows, 1), or (rows, d) for gradients.
void sum_at_one(ConstMatrix frequencies, ConstMatrix weights, ConstMatrix query,
                bool with_gradients, Matrix out) {
  const Index w = frequencies.rows, rows = weights.rows;
  const Scratch packed(Panels::size(query.cols, w)), filled(Panels::size(2, w)), pairs(2 * w);
  const Panels features = Panels::packed(filled.data(), 2, w);
  fill_features(query, pack(frequencies.transposed(), packed.data()), features);
  unpack(features, Matrix(pairs.data(), w, 2).transposed());
  if (!with_gradients) {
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

void sum_fourier_features(ConstMatrix frequencies, ConstMatrix weights, Index rows_per_group,
                          ConstMatrix q, bool with_gradients, Matrix out) {
  const Index m = q.rows, d = q.cols, w = weights.cols / 2, outputs = with_gradients ? d : 1;
  const Index groups = ceil_div(weights.rows, rows_per_group), blocks = ceil_div(m, kQueries);
  const double flops = (groups * (50.0 + 2.0 * d) + 4.0 * weights.rows * outputs) * w * m;
  if (m <= kFewQueries) {
    return parallel_for(groups * m, flops, [&](Index task) {
      const Index group = task / m, top = group * rows_per_group, j = task % m;
      const Index rows = std::min(rows_per_group, weights.rows - top);
      sum_at_one(frequencies.middle_rows(group * w, w), weights.middle_rows(top, rows),
                 q.middle_rows(j, 1), with_gradients,
                 {out.at(top, j), rows, outputs, out.row_step, m});
    });
  }
  parallel_for(groups * blocks, flops, [&](Index task) {
    const Index group = task / blocks, top = group * rows_per_group,
                left = task % blocks * kQueries;
    const Index rows = std::min(rows_per_group, weights.rows - top),
                cols = std::min(kQueries, m - left);
    const Scratch packed(Panels::size(d, cols)), storage(Panels::size(2 * kFrequencies, cols));
    const Scratch derivative_weights(with_gradients ? rows * 2 * kFrequencies : 0);
    const Panels points = pack(q.middle_rows(left, cols).transposed(), packed.data());
    for (Index first = 0; first < w; first += kFrequencies) {
      checkpoint();
      const Index count = std::min(kFrequencies, w - first);
      const ConstMatrix own = frequencies.middle_rows(group * w + first, count);
      const ConstMatrix given = weights.block(top, 2 * first, rows, 2 * count);
      const Matrix derived(derivative_weights.data(), rows, 2 * count);
      const Panels features = Panels::packed(storage.data(), 2 * count, cols);
      fill_features(own, points, features);
      for (Index c = 0; c < outputs; ++c) {
        if (with_gradients) differentiate(own.middle_cols(c, 1), given, derived);
        multiply(with_gradients ? ConstMatrix(derived) : given, features,
                 Panels::over(out.block(top, c * m + left, rows, cols)),
                 first == 0 ? Update::kSet : Update::kAdd);
      }
    }
  });
}

}  // namespace gramian
