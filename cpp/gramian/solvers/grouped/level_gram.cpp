#include "gramian/solvers/grouped/level_gram.hpp"

#include <cmath>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::grouped {
namespace {

constexpr double kFlopsPerLevel = 10000;  // of the calls that any level takes, however small

// A run of consecutive points, which need not start or end with a panel.
struct Run {
  const Points& points;
  Index first, count;

  // Calls use(pairs, start, low, high) for batches of pairs of one point with the run's panels.
  // Lane k of the batch is entry start + k of the run, for k from low up to high.
  template <class Use>
  void for_batches(const double* point, const Use& use) const {
    Pairs pairs;
    for (Index j = first / kLanes * kLanes; j < first + count; j += kBatch * kLanes) {
      const Index high = std::min(kBatch * kLanes, first + count - j);
      pairs.rows = ceil_div(high, kLanes);
      for (Index r = 0; r < pairs.rows; ++r) {
        pairs.a[r] = point;
        pairs.b[r] = points.point(j + r * kLanes);
      }
      use(pairs, j - first, std::max<Index>(first - j, 0), high);
    }
  }

  // out (count, 1) = k(run, point).
  void evaluate(const double* point, double* tape, Matrix out) const {
    alignas(64) double values[kBatch * kLanes];
    for_batches(point, [&](const Pairs& pairs, Index start, Index low, Index high) {
      points.kernel().evaluate(pairs, tape, values);
      for (Index k = low; k < high; ++k) out(start + k, 0) = values[k];
    });
  }

  // Adds to sums (parameters, kLanes) the derivatives of weights (count, 1) times k(run, point).
  void pull_back(const double* point, double* tape, ConstMatrix weights, double* sums) const {
    alignas(64) double padded[kBatch * kLanes];
    for_batches(point, [&](const Pairs& pairs, Index start, Index low, Index high) {
      std::fill_n(padded, pairs.rows * kLanes, 0.0);
      for (Index k = low; k < high; ++k) padded[k] = weights(start + k, 0);
      points.kernel().pull_back(pairs, tape, padded, {sums, nullptr});
    });
  }

  // out (count, parameters or dimension) = the derivatives of the sum over j < terms of
  // weights[j] k(run, point(j)), by each parameter or by the coordinates of the run's points.
  template <class Point>
  void differentiate(Index terms, const Point& point, const double* weights, bool by_coordinate,
                     double* tape, Matrix out) const {
    alignas(64) double spread[kBatch * kLanes];
    const Temporary sums(out.cols, kLanes);
    const Sensitivity to{by_coordinate ? nullptr : sums.data, by_coordinate ? sums.data : nullptr};
    Pairs pairs;
    pairs.shared_panel = true;
    for (Index i = first / kLanes * kLanes; i < first + count; i += kLanes) {
      std::fill_n(sums.data, out.cols * kLanes, 0.0);
      for (Index j = 0; j < terms; j += kBatch) {
        pairs.rows = std::min(kBatch, terms - j);
        for (Index r = 0; r < pairs.rows; ++r) {
          pairs.a[r] = point(j + r);
          pairs.b[r] = points.point(i);
          std::fill_n(spread + r * kLanes, kLanes, weights[j + r]);
        }
        points.kernel().pull_back(pairs, tape, spread, to);
      }
      for (Index k = std::max(i, first); k < std::min(i + kLanes, first + count); ++k) {
        for (Index c = 0; c < out.cols; ++c) out(k - first, c) = sums(c, k - i);
      }
    }
  }
};

void add_lanes(ConstMatrix sums, double* out) {
  for (Index p = 0; p < sums.rows; ++p) {
    for (Index lane = 0; lane < kLanes; ++lane) out[p] += sums(p, lane);
  }
}

std::vector<Index> first_points(const Levels& data, const Levels& extra) {
  std::vector<Index> firsts(data.count() + 1);
  for (Index level = 0; level <= data.count(); ++level) {
    firsts[level] = data.start(level) + extra.start(level);
  }
  return firsts;
}

// The rows of each of the first `count` levels of some sets of points, level by level.
Points sorted_points(const KernelPointer& kernel, Index count,
                     std::initializer_list<Queries> sets) {
  Index total = 0, next = 0;
  for (const Queries& set : sets) total += set.levels.start(count);
  const Buffer storage(total * kernel->dimension());
  const Matrix sorted(storage.data(), total, kernel->dimension());
  for (Index level = 0; level < count; ++level) {
    for (const Queries& set : sets) {
      set.levels.gather(level, set.points, sorted.middle_rows(next, set.levels.size(level)));
      next += set.levels.size(level);
    }
  }
  return {kernel, sorted};
}

}  // namespace

LevelGram::LevelGram(const KernelPointer& kernel, ConstMatrix x, LevelsPointer levels,
                     const Queries& extra, PivotRule rule)
    : levels_(std::move(levels)),
      first_point_(first_points(*levels_, extra.levels)),
      points_(sorted_points(kernel, levels_->count(), {{x, *levels_}, extra})),
      is_whole_(rule.max_rank == 0),
      first_feature_(levels_->count() + 1),
      last_share_(levels_->count(), 1.0) {
  is_whole_ ? keep_whole() : compress(rule);
}

// Until this is called, first_feature_[level + 1] holds the level's rank.
void LevelGram::number_features() {
  first_entry_.assign(first_feature_.size(), 0);
  first_triangle_.assign(first_feature_.size(), 0);
  for (Index level = 0; level < levels_->count(); ++level) {
    const Index r = first_feature_[level + 1];
    first_feature_[level + 1] += first_feature_[level];
    first_entry_[level + 1] = first_entry_[level] + levels_->size(level) * r;
    first_triangle_[level + 1] = first_triangle_[level] + r * r;
  }
  values_ = Buffer(entries());
}

double LevelGram::flops(double per_entry) const {
  return per_entry * static_cast<double>(entries()) + kFlopsPerLevel * levels_->count();
}

void LevelGram::keep_whole() {
  for (Index level = 0; level < levels_->count(); ++level) {
    first_feature_[level + 1] = levels_->size(level);
  }
  number_features();
  for_levels(levels_->count(), flops(kernel().cost()), [&](Index level) {
    const Scratch tape(kernel().tape_size());
    const Index b = rank(level);
    for (Index i = 0; i < b; ++i) {  // only the lower triangle is read
      const Matrix row(values_.data() + first_entry_[level] + i * b, i + 1, 1);
      const Run earlier{points_, first_point_[level], i + 1};
      earlier.evaluate(points_.point(pivot(level, i)), tape.data(), row);
    }
  });
}

void LevelGram::compress_level(Index level, const double* diagonal, PivotRule rule,
                               Compressed& out) {
  const Run run{points_, first_point_[level], first_point_[level + 1] - first_point_[level]};
  const std::vector<double> variances(diagonal + run.first, diagonal + run.first + run.count);
  const Scratch tape(kernel().tape_size());
  const auto column = [&](Index j, double* values) {
    run.evaluate(points_.point(run.first + j), tape.data(), {values, run.count, 1});
  };
  rule.max_rank = std::min(rule.max_rank, run.count);
  const Pivoted pivoted = pivoted_cholesky(variances, column, rule);
  if (!pivoted.finished) return void(out.finished = false);

  const Matrix f = pivoted.factor();
  const Index b = levels_->size(level), r = first_feature_[level + 1] = f.cols;
  out.features.resize(out.features.size() + b * r);
  copy(f.middle_rows(0, b), {out.features.data() + out.features.size() - b * r, b, r});
  for (const Index j : pivoted.indices) {
    out.pivots.push_back(run.first + j);
    for (Index k = 0; k < r; ++k) out.triangles.push_back(f(j, k));
  }
  if (0 < r && r < run.count) {
    last_share_[level] = std::pow(out.triangles.back(), 2) / variances[pivoted.indices.back()];
  }
}

void LevelGram::compress(PivotRule rule) {
  const Index count = levels_->count(), grain = level_grain(count);
  const Buffer diagonal(points_.size());
  gram_diagonal(points_, diagonal.data());
  std::vector<Compressed> ranges(ceil_div(count, grain));
  const double least_flops = 4 * kernel().cost() * points_.size() + kFlopsPerLevel * count;
  for_levels(count, least_flops, [&](Index level) {
    Compressed& range = ranges[level / grain];
    if (range.finished) compress_level(level, diagonal.data(), rule, range);
  });
  number_features();
  double* next = values_.data();
  for (Compressed& range : ranges) {
    finished_ = finished_ && range.finished;
    next = std::copy(range.features.begin(), range.features.end(), next);
    pivots_.insert(pivots_.end(), range.pivots.begin(), range.pivots.end());
    triangles_.insert(triangles_.end(), range.triangles.begin(), range.triangles.end());
    range = {};
  }
}

void LevelGram::project(ConstMatrix r, Matrix out) const {
  for_levels(levels_->count(), flops(10.0 * r.cols), [&](Index level) {
    const Temporary rows(levels_->size(level), r.cols);
    levels_->gather(level, r, rows);
    product(of_level(values(), level).transposed(), rows,
            out.middle_rows(first_feature_[level], rank(level)), Update::kSet);
  });
}

void LevelGram::expand(ConstMatrix u, Matrix r, Update update) const {
  for_levels(levels_->count(), flops(10.0 * r.cols), [&](Index level) {
    const Temporary rows(levels_->size(level), r.cols);
    product(of_level(values(), level), u.middle_rows(first_feature_[level], rank(level)), rows,
            Update::kSet);
    levels_->scatter(level, rows, r, update);
  });
}

// With C = Z L^-1, which interpolates from the pivots p, the derivative of a level's matrix is
// dk(x, p) C^T + C dk(p, x) - C dk(p, p) C^T.
void LevelGram::pull_back(ConstMatrix alpha, double weight, const double* solved,
                          double* gradient) const {
  const Index count = levels_->count(), grain = level_grain(count);
  const Index parameters = kernel().parameter_count();
  const Temporary sums(ceil_div(count, grain), parameters * kLanes);
  fill(sums, 0);
  for_levels(count, flops(2 * kernel().cost() + 4.0 * alpha.cols), [&](Index level) {
    const ConstMatrix z = of_level(values(), level), given = of_level(solved, level);
    const Index b = z.rows, r = z.cols, first = first_point_[level];
    const Temporary rows(b, alpha.cols), weights(b, r);
    levels_->gather(level, alpha, rows);
    for (Index k = 0; k < b * r; ++k) weights.data[k] = -weight * given.data[k];
    if (is_whole_) {
      product(rows, rows.transposed(), weights, Update::kAdd);
      for (Index i = 0; i < b; ++i) weights(i, i) /= 2;  // the others stand for their mirror images
    } else {
      const Temporary projected(r, alpha.cols), at_pivots(r, r);
      product(z.transposed(), rows, projected, Update::kSet);
      product(rows, projected.transposed(), weights, Update::kAdd);
      solve(level, weights.transposed(), Solve::kUpper);
      product(z.transposed(), weights, at_pivots, Update::kSet);
      solve(level, at_pivots, Solve::kUpper);
      for (Index i = 0; i < r; ++i) {
        for (Index j = 0; j < r; ++j) weights(pivot(level, i) - first, j) -= at_pivots(i, j) / 2;
      }
    }
    const Scratch tape(kernel().tape_size());
    for (Index j = 0; j < r; ++j) {
      const Run run{points_, first, is_whole_ ? j + 1 : b};
      const Matrix column = is_whole_ ? Matrix(weights.at(j), b, 1) : weights.middle_cols(j, 1);
      run.pull_back(points_.point(pivot(level, j)), tape.data(), column, sums.at(level / grain));
    }
  });
  for (Index range = 0; range < sums.rows; ++range) {
    add_lanes({sums.at(range), parameters, kLanes}, gradient);
  }
}

void LevelGram::derivative_products(const double* v, Matrix out) const {
  const Index parameters = kernel().parameter_count();
  for_levels(levels_->count(), flops(4 * kernel().cost()), [&](Index level) {
    const ConstMatrix z = of_level(values(), level);
    const Index b = z.rows, r = z.cols;
    const Run run{points_, first_point_[level], b};
    const auto point = [&](Index j) { return points_.point(pivot(level, j)); };
    const Temporary rows(b, 1), beta(r, 1), products(b, parameters);
    const Scratch tape(kernel().tape_size());
    levels_->gather(level, {v, levels_->total_rows(), 1}, rows);
    if (!is_whole_) product(z.transposed(), rows, beta, Update::kSet);
    solve(level, beta, Solve::kUpper);
    run.differentiate(r, point, is_whole_ ? rows.data : beta.data, false, tape.data(), products);
    if (!is_whole_) {
      const Temporary at_pivots(r, parameters), sums(parameters, kLanes);
      for (Index j = 0; j < r; ++j) {
        std::fill_n(sums.data, parameters * kLanes, 0.0);
        run.pull_back(point(j), tape.data(), rows, sums.data);
        const double* direct = products.at(pivot(level, j) - run.first);
        for (Index p = 0; p < parameters; ++p) at_pivots(j, p) = -direct[p];
        add_lanes(sums, at_pivots.at(j));
      }
      solve(level, at_pivots, Solve::kLower);
      product(z, at_pivots, products, Update::kAdd);
    }
    levels_->scatter(level, products, out, Update::kSet);
  });
}

void LevelGram::query_features(const Queries& queries, const Index* starts, bool slopes,
                               Matrix out) const {
  const Index count = levels_->count();
  const Points sorted = sorted_points(points_.shared_kernel(), count, {queries});
  for_levels(count, 2 * kernel().cost() * out.rows * out.cols, [&](Index level) {
    const Run run{sorted, queries.levels.start(level), queries.levels.size(level)};
    if (run.count == 0) return;
    const Index r = rank(level);
    const double one = 1;
    const Temporary features(r, run.count * out.rows);
    const Scratch tape(kernel().tape_size());
    for (Index j = 0; j < r; ++j) {
      const auto point = [&](Index) { return points_.point(pivot(level, j)); };
      const Matrix by_query(features.at(j), run.count, out.rows);
      slopes ? run.differentiate(1, point, &one, true, tape.data(), by_query)
             : run.evaluate(point(0), tape.data(), by_query);
    }
    solve(level, features, Solve::kLower);
    for (Index i = 0; i < run.count; ++i) {
      for (Index c = 0; c < out.rows; ++c) {
        double* row = out.at(c, starts[queries.levels.rows(level)[i]]);
        for (Index j = 0; j < r; ++j) row[j] = features(j, i * out.rows + c);
      }
    }
  });
}

}  // namespace gramian::grouped
