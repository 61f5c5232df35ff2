#include "gramian/solvers/vecchia/vecchia.hpp"

#include <atomic>
#include <cmath>
#include <numeric>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/jitter.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/vecchia/neighbors.hpp"

namespace gramian::vecchia {
namespace {

// A task takes as many batches of sets as have about this many entries in one lane.
constexpr Index kEntriesPerTask = 16000;
constexpr Index kDrawsPerTask = 64;

// Sets in a task.
Index grain(const SetBlock& block) {
  return kLanes * (1 + kEntriesPerTask / (block.sets.cols * (block.sets.cols + 8)));
}

Index task_count(const SetBlock& block) { return ceil_div(block.sets.rows, grain(block)); }

// Calls body(conditionals, task, first, lanes) with each kLanes sets gathered, while it returns
// true.
template <class Body>
void for_batches(const SetBlock& block, const Body& body, Wanted wanted = Wanted::kValues) {
  const auto size = static_cast<double>(block.sets.cols);
  const Kernel& kernel = block.points.kernel();
  // A Custom function must run on this thread.
  const double flops =
      kernel.functions().empty() ? size * size * (size + kernel.cost()) * block.sets.rows : 0;
  std::atomic<bool> running{true};
  parallel_ranges(block.sets.rows, grain(block), flops, [&](Index begin, Index count) {
    if (!running) return;
    Conditionals sets(block, wanted);
    for (Index first = begin; running && first < begin + count; first += kLanes) {
      sets.gather(first);
      if (!body(sets, begin / grain(block), first, std::min(kLanes, begin + count - first))) {
        running = false;
      }
    }
  });
}

Conditionals::Lanes broadcast(double value) {
  Conditionals::Lanes lanes;
  lanes.fill(value);
  return lanes;
}

void whiten_target(const Conditionals& sets, Index lane, Index target, ConstMatrix values,
                   double* out) {
  std::copy_n(values.at(target), values.cols, out);
  sets.add_mean(lane, values, -1, out);
  for (Index c = 0; c < values.cols; ++c) out[c] *= sets.precision_root(lane);
}

// u (last + 1, kLanes): the weights of the members in the whitened target; zero in spare lanes.
void whitening_row(const Conditionals& sets, Index lanes, Index last, double* u) {
  double* roots = u + last * kLanes;
  for (Index lane = 0; lane < kLanes; ++lane) {
    roots[lane] = lane < lanes ? sets.precision_root(lane) : 0;
  }
  for_vectors(last, [&](Index at) {
    (-Vec::load(sets.weights() + at) * Vec::load(roots + at % kLanes)).store(u + at);
  });
}

// Copies the first lanes of a vector (to.cols, kLanes) to the rows from `first`, if there are any.
void store_rows(const double* vector, Index first, Index lanes, Matrix to) {
  if (to.rows == 0) return;
  copy(ConstMatrix(vector, to.cols, lanes, kLanes), to.middle_rows(first, lanes).transposed());
}

// Factors each set on the lowest rung from the floor that holds for its own neighbours.
void factor_neighbors(Conditionals& sets, Index lanes, double jitter_floor) {
  Conditionals::Lanes jitters = broadcast(jitter_floor);
  std::array<bool, kLanes> succeeded{};
  least_jitter({jitter_floor}, [&](double jitter) {
    for (Index lane = 0; lane < lanes; ++lane) {
      if (!succeeded[lane]) jitters[lane] = jitter;
    }
    sets.factor(jitters);
    Breakdown any;
    for (Index lane = 0; lane < lanes; ++lane) {
      const Breakdown pivot = succeeded[lane] ? Breakdown() : sets.breakdown(lane, false);
      succeeded[lane] = !pivot;
      if (pivot) any = pivot;
    }
    return any;
  });
}

// Sets out to the transpose of the combinations of the rows of a matrix, of which fill(j, panel)
// writes the columns from j.
void combine(const Combinations& each, double flops_an_entry, FunctionRef<void(Index, Panels)> fill,
             Matrix out) {
  const Index rows = each.points.size(), count = each.sets.rows, size = each.sets.cols;
  const double flops = (flops_an_entry * rows + 4.0 * count * size) * out.rows;
  parallel_ranges(out.rows, kLanes, flops, [&](Index j, Index width) {
    const Scratch panel(rows * kLanes), sums(count * kLanes);
    fill(j, Panels::packed(panel.data(), rows, width));
    for (Index i = 0; i < count; ++i) {
      const std::int32_t* set = each.sets.at(i);
      const double* weights = each.weights.at(i);
      std::fill_n(&sums[i * kLanes], kLanes, 0.0);
      add_row_sums(
          size, 1, &sums[i * kLanes], [&](Index k, Index) { return Vec(weights[k]); },
          [&](Index k, Index v) { return Vec::load(&panel[set[k] * kLanes + v * kWidth]); });
    }
    copy(ConstMatrix(sums.data(), count, width, kLanes), out.middle_rows(j, width).transposed());
  });
}

}  // namespace

Whitening whiten(const SetBlock& block, ConstMatrix values, double jitter_floor, Matrix out,
                 Matrix rows) {
  std::vector<double> logdets;
  const double rung = least_jitter({jitter_floor}, [&](double jitter) {
    logdets.assign(task_count(block), 0.0);
    std::atomic<Index> failed{kAbsent};
    for_batches(block, [&](Conditionals& sets, Index task, Index first, Index lanes) {
      sets.factor(broadcast(jitter));
      double logdet = 0;
      for (Index lane = 0; lane < lanes; ++lane) {
        if (const Breakdown pivot = sets.breakdown(lane, true)) return failed = *pivot, false;
        whiten_target(sets, lane, sets.member(lane, block.sets.cols - 1), values,
                      out.at(first + lane));
        if (sets.precision_root(lane) > 0) logdet -= 2 * std::log(sets.precision_root(lane));
      }
      logdets[task] += logdet;
      if (rows.rows > 0) {
        const Scratch u(rows.cols * kLanes);
        whitening_row(sets, lanes, rows.cols - 1, u.data());
        store_rows(u.data(), first, lanes, rows);
      }
      return true;
    });
    return failed == kAbsent ? Breakdown() : Breakdown(failed);
  });
  return {rung, std::accumulate(logdets.begin(), logdets.end(), 0.0)};
}

// A set's term is its joint log density less its neighbours'. With u the row that whitens the
// target and z = u^T values, the two gradients differ by u^T dK v alone, where
// v = (the neighbours' solution against values z) + (z^T z - weight) u / 2.
void gradient(const SetBlock& block, ConstMatrix values, ConstMatrix further, double weight,
              double jitter, double* out, SetAdjoints adjoints) {
  const Index last = block.sets.cols - 1, count = block.points.kernel().parameter_count() + 1;
  const Index step = padded_stride(count * kLanes);
  std::vector<double> sums(task_count(block) * step);
  for_batches(
      block,
      [&](Conditionals& sets, Index task, Index first, Index lanes) {
        sets.factor(broadcast(jitter));
        const Scratch u((last + 1) * kLanes), v((last + 1) * kLanes), z(values.cols);
        Conditionals::Lanes excess{};
        std::fill_n(v.data(), (last + 1) * kLanes, 0.0);
        for (Index lane = 0; lane < lanes; ++lane) {
          const auto along_z = [&](const double* row) {
            return std::inner_product(row, row + values.cols, z.data(), 0.0);
          };
          whiten_target(sets, lane, sets.member(lane, last), values, z.data());
          for (Index k = 0; k < last; ++k) {
            v[k * kLanes + lane] = along_z(values.at(sets.member(lane, k)));
          }
          excess[lane] = (along_z(z.data()) - weight) / 2;
        }
        whitening_row(sets, lanes, last, u.data());
        for (Index lane = 0; further.rows > 0 && lane < lanes; ++lane) {
          for (Index k = 0, at = lane; k <= last; ++k, at += kLanes) {
            excess[lane] += u[at] * further(first + lane, k) / 2;
            if (k < last) v[at] += further(first + lane, k);
          }
        }
        sets.solve(v.data(), last);
        for_vectors(last + 1, [&](Index at) {
          (Vec::load(&u[at]) * Vec::load(&excess[at % kLanes])).add_to(&v[at]);
        });
        store_rows(u.data(), first, lanes, adjoints.u);
        store_rows(v.data(), first, lanes, adjoints.v);
        sets.pull_back(u.data(), v.data(), jitter, &sums[task * step]);
        return true;
      },
      Wanted::kByParameters);
  std::fill_n(out, count, 0.0);
  for (Index task = 0; task < task_count(block); ++task) {
    for (Index k = 0; k < count * kLanes; ++k) out[k / kLanes] += sums[task * step + k];
  }
}

// A conditional of mean m and variance s^2 has the information dm dm^T / s^2 + dl dl^T / 2, where
// l = log s^2. Here dm / s = u^T dK a, with a the neighbours' solution against their values, and
// dl = u^T dK u, which is weighted by the squared whitened target.
void information(const SetBlock& block, ConstMatrix values, double jitter, Matrix out) {
  const Index last = block.sets.cols - 1, count = out.rows, step = padded_stride(count * count);
  std::vector<double> sums(task_count(block) * step);
  for_batches(
      block,
      [&](Conditionals& sets, Index task, Index, Index lanes) {
        sets.factor(broadcast(jitter));
        const Scratch u((last + 1) * kLanes), v((last + 1) * kLanes), scores(count * kLanes);
        const auto add_outer_products = [&] {
          std::fill_n(scores.data(), count * kLanes, 0.0);
          sets.pull_back(u.data(), v.data(), jitter, scores.data());
          for (Index k = 0; k < count * count; ++k) {
            const double* row = &scores[k / count * kLanes];
            sums[task * step + k] +=
                std::inner_product(row, row + lanes, &scores[k % count * kLanes], 0.0);
          }
        };
        Conditionals::Lanes z{};
        for (Index lane = 0; lane < lanes; ++lane) {
          whiten_target(sets, lane, sets.member(lane, last), values, &z[lane]);
        }
        for (Index at = 0; at < last * kLanes; ++at) {
          v[at] = values(sets.member(at % kLanes, at / kLanes), 0);
        }
        std::fill_n(&v[last * kLanes], kLanes, 0.0);
        sets.solve(v.data(), last);
        whitening_row(sets, lanes, last, u.data());
        add_outer_products();
        for_vectors(last + 1, [&](Index at) {
          (Vec::load(&u[at]) * Vec::load(&z[at % kLanes]) * std::sqrt(0.5)).store(&v[at]);
        });
        add_outer_products();
        return true;
      },
      Wanted::kByParameters);
  fill(out, 0);
  for (Index task = 0; task < task_count(block); ++task) {
    for (Index k = 0; k < count * count; ++k) out(k / count, k % count) += sums[task * step + k];
  }
}

void krige(const SetBlock& block, ConstMatrix values, double jitter_floor, Matrix means,
           double* variances, Matrix weights) {
  fill(means, 0);
  for_batches(block, [&](Conditionals& sets, Index, Index first, Index lanes) {
    factor_neighbors(sets, lanes, jitter_floor);
    for (Index lane = 0; lane < lanes; ++lane) {
      sets.add_mean(lane, values, 1, means.at(first + lane));
      variances[first + lane] = std::max(sets.latent_variance(lane), 0.0);
    }
    store_rows(sets.weights(), first, lanes, weights);
    return true;
  });
}

void input_gradients(const SetBlock& block, double jitter_floor, Matrix weights, Matrix variances) {
  const Index last = block.sets.cols - 1, d = block.points.kernel().dimension();
  for_batches(
      block,
      [&](Conditionals& sets, Index, Index first, Index lanes) {
        factor_neighbors(sets, lanes, jitter_floor);
        const Scratch slopes(last * d * kLanes), v((last + 1) * kLanes);
        sets.covariance_slopes(slopes.data());
        std::fill_n(&v[last * kLanes], kLanes, 0.0);
        for (Index j = 0; j < d; ++j) {
          const Matrix by_column(weights.at(j), block.sets.rows, last + 1, d * weights.row_step);
          for (Index k = 0; k < last; ++k) {
            std::copy_n(&slopes[(k * d + j) * kLanes], kLanes, &v[k * kLanes]);
          }
          for (Index lane = 0; lane < lanes; ++lane) {
            double half = 0;
            for (Index k = 0, at = lane; k < last; ++k, at += kLanes) {
              if (block.explained != nullptr) v[at] -= by_column(first + lane, k);
              half += v[at] * sets.weights()[at];
            }
            variances(first + lane, j) = 2 * half;
          }
          sets.solve(v.data(), last);
          store_rows(v.data(), first, lanes, by_column);
        }
        return true;
      },
      Wanted::kByCoordinates);
}

void covariance(const Combinations& a, const Combinations& b, const Index* same_point,
                const double* noise, Matrix out) {
  const GramView view(a.points, b.points);
  const Buffer storage(b.points.size() * a.sets.rows);
  const Matrix half(storage.data(), b.points.size(), a.sets.rows);
  const auto with_noise = [&](Index j, Panels panel) {
    view.block(0, j, panel);
    for (Index k = 0; k < panel.cols; ++k) {
      if (same_point[j + k] != kAbsent) panel(same_point[j + k], k) += noise[j + k];
    }
  };
  combine(a, view.kernel().cost(), with_noise, half);
  combine(
      b, 10, [&](Index j, Panels panel) { pack(half.middle_cols(j, panel.cols), panel.data); },
      out);
}

void propagate(const Index* order, Strided<const Index> neighbors, ConstMatrix weights,
               Matrix draws) {
  const double flops = 8.0 * draws.rows * draws.cols * neighbors.cols;
  parallel_ranges(draws.cols, kDrawsPerTask, flops, [&](Index first, Index width) {
    for (Index place = 0; place < draws.rows; ++place) {
      if (place % 4096 == 0) checkpoint();
      const Index i = order[place];
      double* own = draws.at(i, first);
      for (Index k = 0; k < neighbors.cols && neighbors(i, k) != kAbsent; ++k) {
        const double weight = weights(i, k), *earlier = draws.at(neighbors(i, k), first);
        for (Index c = 0; c < width; ++c) own[c] += weight * earlier[c];
      }
    }
  });
}

}  // namespace gramian::vecchia
