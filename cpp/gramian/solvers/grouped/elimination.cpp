#include "gramian/solvers/grouped/elimination.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "gramian/runtime/parallel.hpp"

namespace gramian::grouped {
namespace {

constexpr Index kRowsAtOnce = 32;  // of the part of S or of its inverse that a block touches

// The logarithm of a product of positive numbers, with few calls of std::log.
class LogProduct {
 public:
  void times(double factor) {
    if (factor < kSmall || factor > 1 / kSmall) return void(sum_ += std::log(factor));
    product_ *= factor;
    if (product_ < kSmall || product_ > 1 / kSmall) sum_ += std::log(std::exchange(product_, 1));
  }
  double value() const { return sum_ + std::log(product_); }

 private:
  static constexpr double kSmall = 1e-100;
  double product_ = 1, sum_ = 0;
};

}  // namespace

Elimination::Elimination(LevelsPointer blocks, std::vector<GramPointer> terms, Index local,
                         const double* noise, const double* diagonal)
    : blocks_(std::move(blocks)),
      terms_(std::move(terms)),
      local_(local),
      is_whole_(terms_.at(0)->is_whole()),
      delta_(rows()),
      factors_(blocks_->count()) {
  for (Index i = 0; i < rows() && !is_whole_; ++i) {
    if (!(noise[i] > kSmallestEigenvalue * diagonal[i])) {
      breakdown_ = i;
      return;
    }
    delta_[i] = 1 / noise[i];
  }
  number_unknowns();
  for_blocks([&](Index block, Index* position) { factor_block(block, noise, diagonal, position); });
  for (const Block& block : factors_) {
    breakdown_ = block.breakdown;
    if (breakdown_) return;
    logdet_ += block.logdet;
  }
  if (crossed_ > 0) factor_crossed();
}

void Elimination::number_unknowns() {
  const Index count = blocks_->count();
  // Calls use(term, level, block) for each level of each local term.
  const auto for_local_levels = [&](const auto& use) {
    for (Index t = 0; t < local_; ++t) {
      const Levels& levels = terms_[t]->levels();
      for (Index level = 0; level < levels.count(); ++level) {
        use(t, level, blocks_->level_of(*levels.rows(level)));
      }
    }
  };
  first_unknown_.assign(count + 1, 0);
  for_local_levels([&](Index t, Index level, Index block) {
    if (t == 0 || !is_whole_) first_unknown_[block + 1] += terms_[t]->rank(level);
  });
  std::partial_sum(first_unknown_.begin(), first_unknown_.end(), first_unknown_.begin());

  for (const GramPointer& term : terms_) unknown_of_.emplace_back(term->features());
  std::vector<Index> next = first_unknown_;
  for_local_levels([&](Index t, Index level, Index block) {
    const LevelGram& term = *terms_[t];
    Index* unknown = unknown_of_[t].data() + term.first_feature(level);
    for (Index j = 0; j < term.rank(level); ++j) {
      unknown[j] =
          is_whole_ ? next[block] + blocks_->place_of(term.levels().rows(level)[j]) : next[block]++;
    }
  });
  for (std::size_t t = local_; t < terms_.size(); ++t) {
    std::iota(unknown_of_[t].begin(), unknown_of_[t].end(), unknowns());
    crossed_ += terms_[t]->features();
  }
}

Elimination::Parts Elimination::parts(Index block) const {
  const Index b = blocks_->size(block), m = first_unknown_[block + 1] - first_unknown_[block];
  const auto touched = static_cast<Index>(factors_[block].touched.size());
  auto* first = const_cast<double*>(factors_[block].storage.data());
  return {{first, m, m}, {first + m * m, b, m}, {first + (m + b) * m, touched, m}};
}

double Elimination::flops() const {
  const double width = static_cast<double>(first_unknown_.back()) / blocks_->count();
  return rows() * (200 + 40 * width + width * width) + 10000.0 * blocks_->count();
}

// Calls use(term, entry, index) for each local or each crossed feature of a row. `entry` is its
// place in the term's pattern. `index` counts among the block's unknowns or the crossed features.
template <class Use>
void Elimination::for_features(Index row, bool crossed, const Use& use) const {
  const Index origin = crossed ? first_unknown_.back() : first_unknown_[blocks_->level_of(row)];
  const Index end = crossed ? static_cast<Index>(terms_.size()) : local_;
  for (Index t = crossed ? local_ : 0; t < end; ++t) {
    const LevelGram& term = *terms_[t];
    const Index level = term.levels().level_of(row), entry = term.entry_of(row);
    const Index* unknown = unknown_of_[t].data() + term.first_feature(level);
    for (Index j = 0, r = term.rank(level); j < r; ++j) use(t, entry + j, unknown[j] - origin);
  }
}

// Calls body(block, position), threaded, with room for an index for each crossed feature.
void Elimination::for_blocks(FunctionRef<void(Index, Index*)> body) const {
  const Index count = blocks_->count();
  parallel_ranges(count, level_grain(count), flops(), [&](Index first, Index size) {
    std::vector<Index> position(crossed_);
    for (Index block = first; block < first + size; ++block) body(block, position.data());
  });
}

// Also sets position[feature] to the place of each among those touched.
void Elimination::find_touched(Index block, Index* position) {
  std::vector<Index>& touched = factors_[block].touched;
  touched.reserve(std::min(blocks_->size(block), crossed_));
  for (Index i = 0; i < blocks_->size(block); ++i) {
    for_features(blocks_->rows(block)[i], true, [&](Index, Index, Index feature) {
      const auto size = static_cast<Index>(touched.size()), known = position[feature];
      if (known < size && touched[known] == feature) return;
      position[feature] = size;
      touched.push_back(feature);
    });
  }
  std::sort(touched.begin(), touched.end());
  for (Index k = 0; k < static_cast<Index>(touched.size()); ++k) position[touched[k]] = k;
}

// Writes L L^T and W L^T, in storage that is zero.
void Elimination::assemble(Index block, const double* noise) const {
  const Parts to = parts(block);
  const Index b = to.w.rows, m = to.w.cols, *members = blocks_->rows(block);
  if (is_whole_) {
    for (Index i = 0; i < b; ++i) {
      to.l(i, i) = noise[members[i]], to.w(i, i) = 1;
      for_features(members[i], false, [&](Index t, Index entry, Index j) {
        if (j <= i) to.l(i, j) += terms_[t]->values()[entry];
      });
    }
    return;
  }
  const Temporary features(b, m);
  std::fill_n(features.data, b * m, 0.0);
  for (Index i = 0; i < b; ++i) {
    for_features(members[i], false, [&](Index t, Index entry, Index j) {
      to.w(i, j) = delta_[members[i]] * (features(i, j) = terms_[t]->values()[entry]);
    });
  }
  for (Index j = 0; j < m; ++j) to.l(j, j) = 1;
  product(features.transposed(), to.w, to.l, Update::kAdd);
}

// Turns L L^T into L. A whole block must also be resolved beside the diagonal of the whole matrix.
Breakdown Elimination::factor_triangle(Index block, const double* noise,
                                       const double* diagonal) const {
  const Matrix l = parts(block).l;
  const Index m = l.rows, *members = blocks_->rows(block);
  if (m == 1) {
    const double square = std::exchange(l(0, 0), std::sqrt(l(0, 0)));
    return square > (is_whole_ ? kSmallestEigenvalue * diagonal[*members] : 0) ? Breakdown() : 0;
  }
  const Scratch reciprocals(m), variances(m);
  const Breakdown pivot = llt(l, reciprocals.data());
  if (pivot || !is_whole_) return pivot;
  double noise_share = 1;
  for (Index i = 0; i < m; ++i) {
    variances[i] = diagonal[members[i]];
    noise_share = std::min(noise_share, noise[members[i]] / variances[i]);
  }
  return check_min_eigenvalue(m, variances.data(), reciprocals.data(), noise_share,
                              [&](double* v) { Cholesky(l).solve(v, Solve::kBoth); });
}

void Elimination::factor_block(Index block, const double* noise, const double* diagonal,
                               Index* position) {
  Block& result = factors_[block];
  const Index b = blocks_->size(block), m = first_unknown_[block + 1] - first_unknown_[block];
  const Index* members = blocks_->rows(block);
  if (crossed_ > 0) find_touched(block, position);
  result.storage.resize((m + b + result.touched.size()) * m);
  assemble(block, noise);
  const Parts to = parts(block);
  if (const Breakdown pivot = factor_triangle(block, noise, diagonal)) {
    return void(result.breakdown = members[is_whole_ ? *pivot : 0]);
  }

  solve_triangular(to.l, to.w.transposed(), Solve::kLower);
  LogProduct determinant;
  for (Index j = 0; j < m; ++j) determinant.times(to.l(j, j) * to.l(j, j));
  for (Index i = 0; i < b; ++i) {
    if (!is_whole_) determinant.times(noise[members[i]]);
    for_features(members[i], true, [&](Index t, Index entry, Index feature) {
      const double z = terms_[t]->values()[entry];
      for (Index j = 0; j < m; ++j) to.t_transposed(position[feature], j) += z * to.w(i, j);
    });
  }
  result.logdet = determinant.value();
}

void Elimination::factor_crossed() {
  const Index stride = padded_stride(crossed_);
  crossed_storage_ = Buffer(crossed_ * stride);
  const Matrix s(crossed_storage_.data(), crossed_, crossed_, stride);
  for (Index i = 0; i < crossed_; ++i) {
    std::fill_n(s.at(i), std::min(stride, i + kLanes), 0.0);
    s(i, i) = 1;
  }
  for (Index row = 0; row < rows() && !is_whole_; ++row) {
    for_features(row, true, [&](Index t, Index entry, Index i) {
      const double weighted = delta_[row] * terms_[t]->values()[entry];
      for_features(row, true, [&](Index other, Index other_entry, Index j) {
        if (j <= i) s(i, j) += weighted * terms_[other]->values()[other_entry];
      });
    });
  }
  const double sign = is_whole_ ? 1 : -1;
  for (Index block = 0; block < blocks_->count(); ++block) {
    const ConstMatrix t = parts(block).t_transposed;
    const Index* touched = factors_[block].touched.data();
    for (Index first = 0; first < t.rows; first += kRowsAtOnce) {
      const Index end = std::min(t.rows, first + kRowsAtOnce);
      const Temporary part(end - first, end);
      product(t.middle_rows(first, part.rows), t.middle_rows(0, end).transposed(), part,
              Update::kSet);
      for (Index i = first; i < end; ++i) {
        double* row = s.at(touched[i]);
        for (Index j = 0; j <= i; ++j) row[touched[j]] += sign * part(i - first, j);
      }
    }
    if (block % 64 == 0) checkpoint();
  }
  const Scratch reciprocals(crossed_);
  if (llt(s, reciprocals.data())) return void(breakdown_ = rows() - 1);
  crossed_factor_ = Cholesky(s);
  logdet_ += crossed_factor_.logdet();
}

// alpha = D^-1 r, which may be the same matrix, and the local weights L^-T W^T r.
void Elimination::solve_blocks(ConstMatrix r, Matrix alpha, Matrix weights) const {
  for_levels(blocks_->count(), flops() * r.cols, [&](Index block) {
    const Parts from = parts(block);
    const Matrix h = weights.middle_rows(first_unknown_[block], from.w.cols);
    if (is_whole_ && h.rows == 1) {  // as every block is, once the rows of an intercept are merged
      const Index row = *blocks_->rows(block);
      const double precision = from.w(0, 0) * from.w(0, 0);
      for (Index j = 0; j < r.cols; ++j) h(0, j) = alpha(row, j) = precision * r(row, j);
      return;
    }
    const Temporary part(from.w.rows, r.cols);
    blocks_->gather(block, r, part);
    product(from.w.transposed(), part, h, Update::kSet);
    for (Index i = 0; i < part.rows; ++i) {
      const double delta = delta_[blocks_->rows(block)[i]];
      for (Index j = 0; j < part.cols; ++j) part(i, j) *= delta;
    }
    product(from.w, h, part, is_whole_ ? Update::kAdd : Update::kSubtract);
    blocks_->scatter(block, part, alpha, Update::kSet);
    solve_triangular(from.l, h, Solve::kUpper);
  });
}

void Elimination::solve(ConstMatrix r, Matrix alpha, Matrix weights) const {
  solve_blocks(r, alpha, weights);
  if (crossed_ == 0) return;
  const auto for_crossed_terms = [&](const auto& use) {
    Index first = first_unknown_.back();
    for (std::size_t t = local_; t < terms_.size(); first += terms_[t++]->features()) {
      use(*terms_[t], weights.middle_rows(first, terms_[t]->features()));
    }
  };
  for_crossed_terms([&](const LevelGram& term, Matrix u) { term.project(alpha, u); });
  crossed_factor_.solve(weights.middle_rows(first_unknown_.back(), crossed_), Solve::kBoth);
  copy(r, alpha);
  for_crossed_terms(
      [&](const LevelGram& term, Matrix u) { term.expand(u, alpha, Update::kSubtract); });
  solve_blocks(alpha, alpha, weights);
}

void Elimination::invert_crossed(Matrix out) const {
  if (crossed_ == 0) return;
  crossed_factor_.for_inverse_blocks(Solve::kBoth, [&](Index j, Panels block) {
    unpack(block, out.block(j, j, block.rows, block.cols));
  });
  mirror_lower(out);
}

// With E = D^-1 Z = delta Z + sign W T, the crossed features give K^-1 Z = E S^-1, and the local
// ones (W - E S^-1 T^T) L^-1.
void Elimination::selected_inverse(ConstMatrix crossed_inverse, const std::vector<double*>& solved,
                                   double* diagonal, double* uncancelled) const {
  const double sign = is_whole_ ? 1 : -1;
  for_blocks([&](Index block, Index* position) {
    const Parts from = parts(block);
    const ConstMatrix t = from.t_transposed;
    const Index b = from.w.rows, m = from.w.cols, *members = blocks_->rows(block);
    const Index* touched = factors_[block].touched.data();
    const Temporary local(b, m), solved_t(t.rows, m);
    std::copy_n(from.w.data, b * m, local.data);
    for (Index first = 0; first < t.rows; first += kRowsAtOnce) {
      const Temporary part(std::min(kRowsAtOnce, t.rows - first), t.rows);
      for (Index i = 0; i < part.rows; ++i) {
        position[touched[first + i]] = first + i;
        const double* row = crossed_inverse.at(touched[first + i]);
        for (Index j = 0; j < t.rows; ++j) part(i, j) = row[touched[j]];
      }
      product(part, t, solved_t.middle_rows(first, part.rows), Update::kSet);
    }
    if (t.rows > 0) {
      const Temporary inner(m, m);
      product(t.transposed(), solved_t, inner, Update::kSet);
      product(from.w, inner, local, is_whole_ ? Update::kSubtract : Update::kAdd);
    }
    for (Index i = 0; i < b; ++i) {
      const Index row = members[i];
      double leverage = 0;
      for_features(row, true, [&](Index term, Index entry, Index feature) {
        const double z = terms_[term]->values()[entry], *column = solved_t.at(position[feature]);
        double sum = 0;
        for (Index j = 0; j < m; ++j) {
          sum += sign * from.w(i, j) * column[j];
          local(i, j) -= delta_[row] * z * column[j];
        }
        for_features(row, true, [&](Index other, Index other_entry, Index j) {
          sum += delta_[row] * terms_[other]->values()[other_entry] * crossed_inverse(feature, j);
        });
        leverage += z * (solved[term][entry] = sum);
      });
      diagonal[row] = leverage;
    }
    solve_triangular(from.l, local.transposed(), Solve::kUpper);
    for (Index i = 0; i < b; ++i) {
      const Index row = members[i];
      double leverage = diagonal[row];
      for_features(row, false, [&](Index term, Index entry, Index j) {
        solved[term][entry] = local(i, j);
        if (!is_whole_) leverage += local(i, j) * terms_[term]->values()[entry];
      });
      diagonal[row] = is_whole_ ? local(i, i) : delta_[row] * (1 - leverage);
      uncancelled[row] = is_whole_ ? dot(from.w.at(i), from.w.at(i), m) : delta_[row];
    }
  });
}

SparseRows Elimination::whitening() const {
  SparseRows out;
  const auto add = [&](Index column, double value) {
    out.columns.push_back(column);
    out.values.push_back(value);
  };
  const auto end_row = [&] { out.starts.push_back(static_cast<Index>(out.values.size())); };
  for (Index block = 0; block < blocks_->count(); ++block) {
    const Parts from = parts(block);
    const Index m = from.l.rows, touched = from.t_transposed.rows;
    const Temporary rows(m, m + touched);
    fill(rows, 0);
    for (Index j = 0; j < m; ++j) rows(j, j) = 1;
    copy(from.t_transposed.transposed(), rows.middle_cols(m, touched));
    solve_triangular(from.l, rows, Solve::kUpper);
    for (Index i = 0; i < m; ++i) {
      for (Index j = i; j < m; ++j) add(first_unknown_[block] + j, rows(i, j));
      for (Index k = 0; k < touched; ++k) {
        add(first_unknown_.back() + factors_[block].touched[k], -rows(i, m + k));
      }
      end_row();
    }
    if (block % 64 == 0) checkpoint();
  }
  for (Index unknown = first_unknown_.back(); unknown < unknowns(); ++unknown) {
    add(unknown, 1);
    end_row();
  }
  return out;
}

}  // namespace gramian::grouped
