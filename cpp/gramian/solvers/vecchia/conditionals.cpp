#include "gramian/solvers/vecchia/conditionals.hpp"

#include <stdexcept>

#include "gramian/linalg/jitter.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/vecchia/neighbors.hpp"

namespace gramian::vecchia {
namespace {

constexpr Index kLongestTape = Index{1} << 17;  // doubles, which fit in the cache
// Below this variance the factor needs subnormal numbers, so they are not flushed to zero.
constexpr double kTinyVariance = 1e-200;

Index batch_count(Index size) { return ceil_div(size * (size + 1) / 2, kBatch); }

// Calls body(o) for the offset of each vector among kLanes doubles.
template <class Body>
GRAMIAN_INLINE void for_lane_vectors(const Body& body) {
  GRAMIAN_UNROLL
  for (Index o = 0; o < kLanes; o += kWidth) body(o);
}

}  // namespace

Conditionals::SetPairs::SetPairs(const Points& source, Index size, Index from_row, Wanted asked)
    : points(source),
      first_row(from_row),
      wanted(asked),
      tables(source.kernel(), wanted, size * (size + 1) / 2 * kLanes),
      tape_step(wanted == Wanted::kByParameters &&
                        batch_count(size) * source.kernel().tape_size() <= kLongestTape
                    ? source.kernel().tape_size()
                    : 0),
      panels(size * source.kernel().features() * kLanes),
      tape(std::max(source.kernel().tape_size(), batch_count(size) * tape_step)) {
  const Index step = source.kernel().features() * kLanes;
  for (Index i = first_row; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      if (batches.empty() || batches.back().rows == kBatch) batches.emplace_back().zipped = true;
      Pairs& pairs = batches.back();
      pairs.a[pairs.rows] = &panels[i * step];
      pairs.b[pairs.rows++] = &panels[j * step];
    }
  }
}

void Conditionals::SetPairs::gather(const std::vector<Index>& members) {
  const Index step = points.kernel().features() * kLanes;
  for (std::size_t k = 0; k < members.size(); ++k) {
    const double* from = points.point(members[k]);
    double* to = panels.data() + k / kLanes * step + k % kLanes;
    for (Index f = 0; f < step; f += kLanes) to[f] = from[f];
  }
  if (points.kernel().functions().empty()) return;
  const Index size = static_cast<Index>(members.size()) / kLanes;
  for (Index lane = 0; lane < kLanes; ++lane) {
    tables.fill({points, 0, size, &members[lane]}, nullptr, [&](ConstMatrix answer, double* table) {
      // covariance_slopes has the target on the right of its pairs, where the triangle has it left.
      if (wanted == Wanted::kByCoordinates) answer = answer.transposed();
      for (Index i = first_row, at = lane; i < size; ++i) {
        for (Index j = 0; j <= i; ++j, at += kLanes) table[at] = answer(i, j);
      }
    });
  }
  for (std::size_t b = 0; b < batches.size(); ++b) {
    tables.attach(batches[b], static_cast<Index>(b) * kBatch * kLanes, kLanes);
  }
}

void Conditionals::SetPairs::evaluate(double* out) const {
  double* own = tape.data();
  for (const Pairs& pairs : batches) {
    if (tape_step > 0) {
      std::copy_n(points.kernel().record(pairs, own), pairs.rows * kLanes, out);
    } else {
      points.kernel().evaluate(pairs, own, out);
    }
    out += kBatch * kLanes, own += tape_step;
  }
}

Conditionals::Conditionals(const SetBlock& block, Wanted wanted)
    : block_(block),
      size_(block.sets.cols),
      members_(size_ * kLanes),
      triangle_(size_ * (size_ + 1) / 2 * kLanes),
      present_(size_ * kLanes),
      noise_(size_ * kLanes),
      diagonal_(size_ * kLanes),
      reciprocals_(size_ * kLanes),
      weights_(size_ * kLanes),
      whole_(block.points, size_, 0, wanted) {
  if (block.part != nullptr) part_.emplace(*block.part, size_, size_ - 1, Wanted::kValues);
}

void Conditionals::gather(Index first) {
  first_ = first;
  for (Index lane = 0; lane < kLanes; ++lane) {
    const std::int32_t* set = block_.sets.at(std::min(first + lane, block_.sets.rows - 1));
    for (Index k = 0, at = lane; k < size_; ++k, at += kLanes) {
      present_[at] = set[k] != kAbsent ? 1 : 0;
      members_[at] = set[set[k] != kAbsent ? k : size_ - 1];
      noise_[at] = block_.noise[members_[at]];
    }
  }
  whole_.gather(members_);
  if (part_) part_->gather(members_);
}

// The diagonal_ is left as it is, since rounding and jitter scale with the whole variance.
void Conditionals::subtract_explained() {
  const Index entries = size_ * (size_ + 1) / 2;
  const double* explained = block_.explained + first_ * entries;
  for (Index at = 0; at < entries * kLanes; at += kWidth) {
    (-Vec::load(explained + at)).add_to(&triangle_[at]);
  }
  for (Index lane = 0; lane < kLanes; ++lane) {
    latent_variance_[lane] -= explained[(entries - 1) * kLanes + lane];
  }
}

// Left-looking Cholesky: subtracts the earlier columns' share of column j, in Rows rows from i.
template <Index Rows>
GRAMIAN_INLINE void Conditionals::eliminate(Index i, Index j) {
  const double* pivot_row = row(j);
  double* rows[Rows];
  Vec sums[Rows][kVectors];
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    rows[r] = row(i + r);
    for_lane_vectors([&](Index o) { sums[r][o / kWidth] = Vec::load(rows[r] + j * kLanes + o); });
  }
  for (Index k = 0; k < j * kLanes; k += kLanes) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) {
      const Vec shared = Vec::load(pivot_row + k + v * kWidth);
      GRAMIAN_UNROLL
      for (Index r = 0; r < Rows; ++r) {
        sums[r][v] = fnma(Vec::load(rows[r] + k + v * kWidth), shared, sums[r][v]);
      }
    }
  }
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    for_lane_vectors([&](Index o) { sums[r][o / kWidth].store(rows[r] + j * kLanes + o); });
  }
}

// A member that is absent, has no variance or breaks down gets a column of zeros. The diagonal is
// left holding the squared pivots.
void Conditionals::factor_column(Index j) {
  constexpr Index kRows = 8 / kVectors;
  Index i = j;
  for (; i + kRows <= size_; i += kRows) eliminate<kRows>(i, j);
  if (i + 2 <= size_) eliminate<2>(i, j), i += 2;
  if (i < size_) eliminate<1>(i, j);
  Vec scales[kVectors];
  for_lane_vectors([&](Index o) {
    const Index at = j * kLanes + o;
    const Vec pivot = select(Vec(0.0) < Vec::load(&diagonal_[at]), Vec::load(row(j) + at), 0.0);
    scales[o / kWidth] = select(Vec(0.0) < pivot, Vec(1.0) / sqrt(pivot), 0.0);
    scales[o / kWidth].store(&reciprocals_[at]);
  });
  for (i = j + 1; i < size_; ++i) {
    double* entry = row(i) + j * kLanes;
    for_lane_vectors(
        [&](Index o) { (Vec::load(entry + o) * scales[o / kWidth]).store(entry + o); });
  }
}

void Conditionals::factor(const Lanes& jitters) {
  const Index last = size_ - 1;
  whole_.evaluate(row(0));
  if (part_) part_->evaluate(row(last));
  std::copy_n(row(last) + last * kLanes, kLanes, latent_variance_.data());
  bool tiny = false;
  for_lane_vectors([&](Index o) {
    const Vec jitter = Vec::load(&jitters[o]);
    Vec share = 1.0;
    for (Index k = 0, at = o; k < size_; ++k, at += kLanes) {
      const Vec noise = Vec::load(&noise_[at]), plain = Vec::load(row(k) + at) + noise;
      const Vec entry = plain * (jitter + 1.0) * Vec::load(&present_[at]);
      entry.store(row(k) + at);
      entry.store(&diagonal_[at]);
      share = min(share, select(Vec(0.0) < entry, fma(jitter, plain, noise) / entry, 1.0));
      tiny |= (select(Vec(0.0) < entry, entry, 1.0) < kTinyVariance).any();
    }
    share.store(&noise_share_[o]);
  });
  if (!all_finite(diagonal_.data(), size_ * kLanes)) {
    throw std::invalid_argument("the kernel's variance overflows at some point. Rescale the data");
  }
  const auto mode = FloatMode::flushing(!tiny);
  if (block_.explained != nullptr) subtract_explained();
  for (Index j = 0; j < size_; ++j) {
    if (j % 256 == 255) checkpoint();
    factor_column(j);
  }
  std::copy_n(row(last), last * kLanes, weights_.data());
  for_lane_vectors([&](Index o) {
    Vec explained = 0.0, least = 1.0;
    for (Index at = o; at < last * kLanes; at += kLanes) {
      explained = fma(Vec::load(&weights_[at]), Vec::load(&weights_[at]), explained);
      least = min(least,
                  select(Vec(0.0) < Vec::load(&diagonal_[at]), Vec::load(&reciprocals_[at]), 1.0));
    }
    (Vec::load(&latent_variance_[o]) - explained).store(&latent_variance_[o]);
    least.store(&least_reciprocal_[o]);
  });
  solve_upper(weights_.data(), last);
}

Breakdown Conditionals::breakdown(Index lane, bool with_target) const {
  const Index count = size_ - (with_target ? 0 : 1);
  const auto failed = [&](Index k) {
    return diagonal_[k * kLanes + lane] > 0 && !(reciprocals_[k * kLanes + lane] > 0);
  };
  for (Index k = least_reciprocal_[lane] > 0 ? size_ - 1 : 0; k < count; ++k) {
    if (failed(k)) return k;
  }
  const Scratch own(count * (2 + kLanes));
  double *diagonal = own.data(), *reciprocals = diagonal + count, *wide = reciprocals + count;
  for (Index k = 0; k < count; ++k) {
    diagonal[k] = diagonal_[k * kLanes + lane], reciprocals[k] = reciprocals_[k * kLanes + lane];
  }
  return check_min_eigenvalue(count, diagonal, reciprocals, noise_share_[lane], [&](double* b) {
    for (Index k = 0; k < count; ++k) std::fill_n(wide + k * kLanes, kLanes, b[k]);
    solve(wide, count);
    for (Index k = 0; k < count; ++k) b[k] = wide[k * kLanes + lane];
  });
}

void Conditionals::add_mean(Index lane, ConstMatrix values, double scale, double* out) const {
  for (Index at = lane; at < (size_ - 1) * kLanes; at += kLanes) {
    const double weight = scale * weights_[at], *from = values.at(members_[at]);
    for (Index c = 0; c < values.cols; ++c) out[c] += weight * from[c];
  }
}

void Conditionals::solve_upper(double* v, Index count) const {
  for (Index i = count - 1; i >= 0; --i) {
    Vec solved[kVectors];
    for_lane_vectors([&](Index o) {
      const Index at = i * kLanes + o;
      (solved[o / kWidth] = Vec::load(v + at) * Vec::load(&reciprocals_[at])).store(v + at);
    });
    const double* own = row(i);
    for (Index k = 0; k < i * kLanes; k += kLanes) {
      for_lane_vectors([&](Index o) {
        fnma(Vec::load(own + k + o), solved[o / kWidth], Vec::load(v + k + o)).store(v + k + o);
      });
    }
  }
}

void Conditionals::solve(double* v, Index count) const {
  for (Index i = 0; i < count; ++i) {
    const double* own = row(i);
    Vec sums[kVectors];
    for_lane_vectors([&](Index o) { sums[o / kWidth] = Vec::load(v + i * kLanes + o); });
    for (Index k = 0; k < i * kLanes; k += kLanes) {
      for_lane_vectors([&](Index o) {
        sums[o / kWidth] = fnma(Vec::load(own + k + o), Vec::load(v + k + o), sums[o / kWidth]);
      });
    }
    for_lane_vectors([&](Index o) {
      (sums[o / kWidth] * Vec::load(&reciprocals_[i * kLanes + o])).store(v + i * kLanes + o);
    });
  }
  solve_upper(v, count);
}

// The factor is no longer needed, so its place takes the weight of each entry of the triangle.
void Conditionals::pull_back(const double* u, const double* v, double jitter, double* sums) {
  const Kernel& kernel = block_.points.kernel();
  for (Index i = 0; i < size_; ++i) {
    double* own = row(i);
    for_lane_vectors([&](Index o) {
      const Vec ui = Vec::load(u + i * kLanes + o), vi = Vec::load(v + i * kLanes + o);
      for (Index at = o; at < i * kLanes; at += kLanes) {
        fma(ui, Vec::load(v + at), vi * Vec::load(u + at)).store(own + at);
      }
      const Vec diagonal = ui * vi * (1 + jitter);
      diagonal.store(own + i * kLanes + o);
      diagonal.add_to(sums + kernel.parameter_count() * kLanes + o);
    });
  }
  const double* weights = row(0);
  double* tape = whole_.tape.data();
  for (const Pairs& pairs : whole_.batches) {
    if (whole_.tape_step == 0) kernel.record(pairs, tape);
    kernel.pull_back_again(pairs, tape, weights, {sums, nullptr});
    weights += kBatch * kLanes, tape += whole_.tape_step;
  }
}

void Conditionals::covariance_slopes(double* out) const {
  const Kernel& kernel = block_.points.kernel();
  const Index last = size_ - 1, step = kernel.features() * kLanes;
  std::fill_n(out, last * kernel.dimension() * kLanes, 0.0);
  Pairs pair;
  pair.zipped = true, pair.rows = 1, pair.b[0] = &whole_.panels[last * step];
  for (Index k = 0; k < last; ++k, out += kernel.dimension() * kLanes) {
    pair.a[0] = &whole_.panels[k * step];
    whole_.tables.attach(pair, (last * (last + 1) / 2 + k) * kLanes, kLanes);
    kernel.pull_back(pair, whole_.tape.data(), &present_[k * kLanes], {nullptr, out});
  }
}

}  // namespace gramian::vecchia
