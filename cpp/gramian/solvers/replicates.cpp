#include "gramian/solvers/replicates.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "gramian/runtime/parallel.hpp"

namespace gramian::replicates {
namespace {

constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15U;  // of Knuth's multiplicative hash
constexpr Index kNone = -1;
// A sample of this many times sqrt(n) rows expects at least a dozen of n / 4 repeats.
constexpr double kSampleFactor = 10;

std::uint64_t hash(const double* row, Index d) {
  std::uint64_t state = 0;
  for (Index j = 0; j < d; ++j) {
    const double value = row[j] + 0.0;  // so that -0.0 is 0.0
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    state = (state ^ bits ^ (bits >> 32)) * kGoldenRatio;
    state ^= state >> 32;
  }
  return state * kGoldenRatio;
}

// A set of rows of x, by open addressing.
class RowSet {
 public:
  RowSet(ConstMatrix x, Index capacity) : x_(x) {
    while ((Index{1} << bits_) < 2 * capacity) ++bits_;
    cells_.assign(std::size_t{1} << bits_, kNone);
  }

  // Returns the first inserted row that equals row i, which may be i itself.
  Index insert(Index i) {
    const double* row = x_.at(i);
    for (std::size_t cell = hash(row, x_.cols) >> (64 - bits_);; ++cell) {
      Index& held = cells_[cell & (cells_.size() - 1)];
      if (held == kNone) return held = i;
      if (std::equal(row, row + x_.cols, x_.at(held))) return held;
    }
  }

 private:
  ConstMatrix x_;
  int bits_ = 1;
  std::vector<Index> cells_;
};

// Calls body(i) for rising rows with pseudorandom gaps from 1 to `widest`, until it returns true.
template <class Body>
bool any_sampled(Index n, Index widest, const Body& body) {
  std::uint64_t state = 1;
  for (Index i = 0; i < n;
       i += 1 + static_cast<Index>((state >> 32) * static_cast<std::uint64_t>(widest) >> 32)) {
    if (body(i)) return true;
    state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator
  }
  return false;
}

}  // namespace

bool sample_has_repeats(ConstMatrix x) {
  const Index widest =
      1 + static_cast<Index>(2 * std::sqrt(static_cast<double>(x.rows)) / kSampleFactor);
  Index count = 0, last = kNone;
  bool rising = x.cols > 0;
  any_sampled(x.rows, widest, [&](Index i) {
    rising = rising && (last == kNone || x(last, 0) < x(i, 0));
    last = i, ++count;
    return false;
  });
  if (rising) return false;
  RowSet seen(x, count);
  return any_sampled(x.rows, widest, [&](Index i) { return seen.insert(i) != i; });
}

Index number_sites(ConstMatrix x, Index* site, Index* first) {
  RowSet seen(x, x.rows);
  Index count = 0;
  for (Index i = 0; i < x.rows; ++i) {
    if (i % 65536 == 65535) checkpoint();
    const Index earliest = seen.insert(i);
    if (earliest == i) first[count] = i;
    site[i] = earliest == i ? count++ : site[earliest];
  }
  return count;
}

// Everything is measured from each site's least noisy row, its reference, so that nothing is
// divided by that row's noise and nothing cancels when it dominates.
double merge(const Index* site, const double* v, ConstMatrix b, const Statistics& out) {
  const Index n = b.rows, c = b.cols, sites = out.means.rows;
  std::vector<Index> reference(sites, kNone);
  for (Index i = 0; i < n; ++i) {
    Index& best = reference[site[i]];
    if (best == kNone || v[i] < v[best]) best = i;
  }

  // Sums over the other rows: of their precisions, and of their weighted offsets.
  std::vector<double> others(sites, 0.0);
  fill(out.means, 0);
  double logdet = 0, last = 1, log_last = 0, run = 0;  // a run of equal noises takes one logarithm
  for (Index i = 0; i < n; ++i) {
    const Index s = site[i], r = reference[s];
    const double precision = out.precision[i] = i != r && v[i] > 0 ? 1 / v[i] : 0;
    if (precision == 0) continue;
    if (v[i] != last) logdet += run * log_last, log_last = std::log(last = v[i]), run = 0;
    ++run;
    others[s] += precision;
    for (Index j = 0; j < c; ++j) out.means(s, j) += precision * v[r] * (b(i, j) - b(r, j));
  }
  logdet += run * log_last;

  for (Index s = 0; s < sites; ++s) {
    const Index r = reference[s];
    const double weight = out.weights[r] = 1 / (1 + v[r] * others[s]);
    logdet -= std::log(weight);
    out.noise[s] = weight * v[r];
    out.precision[r] = weight * others[s];
    for (Index j = 0; j < c; ++j) {
      out.deviations(r, j) = -weight * out.means(s, j);
      out.means(s, j) = b(r, j) - out.deviations(r, j);
      out.solved(r, j) = 0;
    }
  }
  for (Index i = 0; i < n; ++i) {
    const Index s = site[i], r = reference[s];
    if (i == r) continue;
    for (Index j = 0; j < c; ++j) {
      out.deviations(i, j) = b(i, j) - b(r, j) + out.deviations(r, j);
      out.solved(r, j) -= out.solved(i, j) = out.precision[i] * out.deviations(i, j);
    }
    out.weights[i] = out.precision[i] * out.noise[s];
    out.precision[i] *= 1 - out.weights[i];
  }
  return logdet;
}

}  // namespace gramian::replicates
