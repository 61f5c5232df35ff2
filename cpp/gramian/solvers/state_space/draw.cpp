#include "gramian/solvers/state_space/draw.hpp"

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/shapes.hpp"
#include "gramian/solvers/state_space/small.hpp"

namespace gramian::state_space {
namespace {

// One block of the state over a stretch of the line.
struct BlockSteps {
  Squares a, q, roots;
  Index steps;
};

template <class Loops>
GRAMIAN_FLATTEN void take_roots(const Loops loops, const BlockSteps stretch) {
  for (Index t = 0; t < stretch.steps; ++t) {
    semidefinite_root(lane_of(stretch.q, t, loops.size), lane_of(stretch.roots, t, loops.size));
  }
}

// Carries the block's states x (size, count) along, given its rows of the first step's normal
// numbers, and adds the first entry times `deviation` to out.
template <class Loops>
GRAMIAN_FLATTEN void advance(const Loops loops, const BlockSteps stretch, const double* normals,
                             Index d, double deviation, const Matrix x, const Matrix out) {
  const Index count = out.cols;
  for (Index column = 0; column < count; ++column) {
    double state[Loops::kMost], next[Loops::kMost] = {};
    loops.each([&](Index i) { state[i] = x(i, column); });
    for (Index t = 0; t < stretch.steps; ++t) {
      const Matrix a = lane_of(stretch.a, t, loops.size), l = lane_of(stretch.roots, t, loops.size);
      const double* z = normals + t * d * count + column;
      loops.each([&](Index i) {
        double sum = 0;
        loops.between(0, i + 1, [&](Index k) { sum += l(i, k) * z[k * count]; });
        loops.each([&](Index k) { sum += a(i, k) * state[k]; });
        next[i] = sum;
      });
      loops.each([&](Index i) { state[i] = next[i]; });
      out(t, column) += deviation * next[0];
    }
    loops.each([&](Index i) { x(i, column) = state[i]; });
  }
}

}  // namespace

// The threads prepare stretches side by side, and take turns to carry the states through them.
void draw(const StateForm& form, const double* times, const double* normals, Matrix out) {
  const Index d = form.size(), entries = form.entries(), count = out.cols;
  const Index grain = kWidth * (1 + 4096 / (entries + d * count));
  std::vector<double> storage(d * count);
  const Matrix states(storage.data(), d, count);
  Progress carried;
  parallel_ranges(out.rows, grain, 200.0 * entries * out.rows, [&](Index first, Index steps) {
    const Index vectors = ceil_div(steps, kWidth);
    const Vecs from(vectors), to(vectors);
    const Vecs a(vectors * entries), q(vectors * entries), roots(vectors * entries);
    for (Index k = 0; k < vectors * kWidth; ++k) {
      const Index t = first + std::min(k, steps - 1);
      doubles(from.data())[k] = times[std::max<Index>(t - 1, 0)];
      doubles(to.data())[k] = times[t];
    }
    form.transitions({from.data(), to.data(), vectors}, a.data(), q.data());
    const auto for_blocks = [&](const auto& body) {
      for (std::size_t b = 0; b < form.blocks().size(); ++b) {
        const BlockSteps stretch{form.part(a.data(), b), form.part(q.data(), b),
                                 form.part(roots.data(), b), steps};
        const StateForm::Block& block = form.blocks()[b];
        with_size(block.size, [&](const auto& loops) { body(loops, block, stretch); });
      }
    };
    for_blocks([&](const auto& loops, const StateForm::Block&, const BlockSteps& stretch) {
      take_roots(loops, stretch);
      if (first == 0) set_identity(lane_of(stretch.roots, 0, loops.size));
    });
    const Matrix rows = out.middle_rows(first, steps);
    std::fill_n(rows.data, steps * count, 0.0);
    carried.wait_for(first / grain);
    for_blocks([&](const auto& loops, const StateForm::Block& block, const BlockSteps& stretch) {
      advance(loops, stretch, normals + (first * d + block.first) * count, d,
              std::sqrt(block.variance), states.middle_rows(block.first, block.size), rows);
    });
    carried.advance();
  });
}

}  // namespace gramian::state_space
