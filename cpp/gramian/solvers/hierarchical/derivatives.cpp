#include "gramian/solvers/hierarchical/derivatives.hpp"

#include <numeric>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::hierarchical {
namespace {

// A square root of the block of g^T g that belongs to a child's skeleton.
Buffer root_for(const Cluster& child, const Index* positions, ConstMatrix g) {
  const Packed columns(g.rows, child.rank);
  for (Index i = 0; i < g.rows; ++i) {
    for (Index j = 0; j < child.rank; ++j) columns.view(i, j) = g(i, positions[j]);
    for (Index j = child.rank; j % kLanes != 0; ++j) columns.view(i, j) = 0;
  }
  Buffer root(child.rank * child.rank);
  if (child.rank > 0) triangularise(columns.view);
  unpack(columns.view.middle_rows(0, child.rank), {root.data(), child.rank, child.rank});
  return root;
}

// Calls use(depth, cluster, z), threaded, from the root down. The lower triangle of z is the
// cluster's block of the inverse of its level's matrix: for a leaf, of K^-1.
void for_inverse_blocks(const Factor& factor,
                        FunctionRef<void(Index, const Cluster&, ConstMatrix)> use) {
  const auto mode = FloatMode::flushing(factor.can_flush());
  const std::vector<Level>& levels = factor.levels();
  std::vector<Buffer> roots(1);
  for (auto depth = static_cast<Index>(levels.size()) - 1; depth >= 0; --depth) {
    const Level& level = levels[depth];
    std::vector<Buffer> below(depth > 0 ? levels[depth - 1].size() : 0);
    const double flops = 2 * factor.kernel()->cost() + 3.0 * level[0].size;
    for_clusters(level, flops, [&](const Cluster& cluster) {
      const Index size = cluster.size, step = cluster.block.row_step;
      const Scratch storage(2 * size * step);
      const Matrix g(storage.data(), size, size, step), z(g.at(size), size, size, step);
      const Buffer own = std::move(roots[&cluster - level.data()]);
      cluster.inverse_root({own.data(), cluster.rank, cluster.rank}, g);
      const double work = 2.0 * size * size * size / std::max<Index>(cluster.children, 1);
      parallel_ranges(cluster.children, 1, work, [&](Index k, Index) {
        const Cluster& child = levels[depth - 1][cluster.first_child + k];
        below[cluster.first_child + k] = root_for(child, cluster.positions_of(child), g);
      });
      cluster.inverse(g, z);
      use(depth, cluster, z);
    });
    roots = std::move(below);
  }
}

// A cluster accounts for the pairs of its points that lie in different children, or for all of them
// if it is a leaf.
class OwnPairs {
 public:
  OwnPairs(const Factor& factor, Index depth, const Cluster& cluster)
      : points_(on_line(factor.kernel(), cluster.times.data(), cluster.size)),
        view_(points_, points_),
        child_(cluster.children > 0 ? round_up(cluster.size, kLanes) : 0) {
    for (Index k = 0; k < cluster.children; ++k) {
      const Cluster& child = factor.levels()[depth - 1][cluster.first_child + k];
      const Index* at = cluster.positions_of(child);
      for (Index i = 0; i < child.rank; ++i) child_[at[i]] = static_cast<double>(k);
    }
  }

  // As GramView::pull_back, from row i to the last. It zeroes the weights of all other pairs.
  void pull_back(Index i, Index j, double* weights, double* by_parameter) const {
    const Index rows = points_.size() - i;
    if (!child_.empty()) {
      for_vectors(rows, [&](Index k) {
        const Vec row = child_[i + k / kLanes], column = Vec::load(&child_[j + k % kLanes]);
        select((row < column) | (column < row), Vec::load(weights + k), 0.0).store(weights + k);
      });
    }
    view_.pull_back(i, rows, j, weights, {by_parameter, nullptr});
  }

 private:
  Points points_;
  GramView view_;
  std::vector<double> child_;
};

// Adds half the sum of (alpha alpha^T - weight z) times dK over a cluster's own pairs.
void add_gradient(const Factor& factor, Index depth, const Cluster& cluster, ConstMatrix z,
                  ConstMatrix stacked, double weight, double* out) {
  const Index size = cluster.size, count = factor.kernel()->parameter_count();
  const Index panels = ceil_div(size, kLanes), step = (count + 1) * kLanes;
  const Scratch storage(size * stacked.cols), sums(panels * step);
  const Matrix alpha(storage.data(), size, stacked.cols);
  cluster.gather(stacked, alpha);
  std::fill_n(sums.data(), panels * step, 0.0);
  const OwnPairs pairs(factor, depth, cluster);
  parallel_ranges(size, kLanes, factor.kernel()->cost() * size * size, [&](Index j, Index width) {
    const Scratch packed(Panels::size(size - j, width));
    const Panels w = pack(z.block(j, j, size - j, width), packed.data());
    double* own = &sums[j / kLanes * step];
    dense::weigh_inverse(alpha.middle_rows(j, w.rows), weight, w);
    // Entries below the diagonal stand for their mirror images too.
    for (Index r = 0; r < width; ++r) {
      std::fill(&w(r, r) + 1, w.at(r, 0) + kLanes, 0.0);
      w(r, r) *= 0.5 * (1 + factor.jitter());
      if (depth == 0) own[count * kLanes + r] = w(r, r);
    }
    pairs.pull_back(j, j, w.data, own);
  });
  for (Index panel = 0; panel < panels; ++panel) {
    for (Index p = 0; p <= count; ++p) {
      const double* lanes = &sums[panel * step + p * kLanes];
      out[p] += std::accumulate(lanes, lanes + kLanes, 0.0);
    }
  }
}

// Given the first n entries of a stacked vector, fills in those on each skeleton: v_S + T v_R.
void restrict_to_skeletons(const Factor& factor, double* stacked) {
  for (const Level& level : factor.levels()) {
    for_clusters(level, 4, [&](const Cluster& cluster) {
      const Index e = cluster.redundant();
      const Scratch own(cluster.size);
      cluster.gather({stacked, factor.stacked_size(), 1}, {own.data(), cluster.size, 1});
      for (Index i = 0; i < e; ++i) own[i] = -own[i];
      subtract_product(cluster.t(), own.data(), own.data() + e);
      std::copy_n(own.data() + e, cluster.rank, stacked + cluster.skeleton_first);
    });
  }
}

}  // namespace

void inverse_diagonal(const Factor& factor, double* out) {
  for_inverse_blocks(factor, [&](Index depth, const Cluster& cluster, ConstMatrix z) {
    for (Index i = 0; i < cluster.size && depth == 0; ++i) {
      out[cluster.first + i] = z(cluster.position[i], cluster.position[i]);
    }
  });
}

void gradient(const Factor& factor, ConstMatrix alpha, double weight, double* out) {
  const Index count = factor.kernel()->parameter_count() + 1;
  std::vector<std::vector<double>> partial;
  for (const Level& level : factor.levels()) partial.emplace_back(level.size() * count);
  for_inverse_blocks(factor, [&](Index depth, const Cluster& cluster, ConstMatrix z) {
    const Index k = &cluster - factor.levels()[depth].data();
    add_gradient(factor, depth, cluster, z, alpha, weight, &partial[depth][k * count]);
  });
  std::fill_n(out, count, 0.0);
  for (const std::vector<double>& sums : partial) {
    for (std::size_t k = 0; k < sums.size(); ++k) out[k % count] += sums[k];
  }
}

// A fast multipole product: up the tree with v, and down with the sums on each skeleton.
void derivative_products(const Factor& factor, const double* v, Matrix out) {
  const auto mode = FloatMode::flushing(factor.can_flush());
  const Index n = factor.size(), rows = factor.stacked_size();
  const Index count = factor.kernel()->parameter_count();
  const Buffer restricted(rows), storage(rows * count);
  const Matrix stacked(storage.data(), rows, count);
  std::copy_n(v, n, restricted.data());
  restrict_to_skeletons(factor, restricted.data());
  const double flops = 2 * factor.kernel()->cost();
  for (auto depth = static_cast<Index>(factor.levels().size()) - 1; depth >= 0; --depth) {
    for_clusters(factor.levels()[depth], flops, [&](const Cluster& cluster) {
      const Index size = cluster.size, e = cluster.redundant();
      const Scratch own(size), found(size * count);
      const Matrix products(found.data(), size, count);
      cluster.gather({restricted.data(), rows, 1}, {own.data(), size, 1});
      const ConstMatrix above = stacked.middle_rows(cluster.skeleton_first, cluster.rank);
      multiply(cluster.t().transposed(), above, products.middle_rows(0, e), Update::kSet);
      copy(above, products.middle_rows(e, cluster.rank));
      const OwnPairs pairs(factor, depth, cluster);
      parallel_ranges(size, kLanes, flops * size * size, [&](Index j, Index width) {
        const Scratch weights(size * kLanes), sums(count * kLanes);
        for (Index i = 0; i < size; ++i) std::fill_n(&weights[i * kLanes], kLanes, own[i]);
        for (Index k = 0; k < width; ++k) weights[(j + k) * kLanes + k] *= 1 + factor.jitter();
        std::fill_n(sums.data(), count * kLanes, 0.0);
        pairs.pull_back(0, j, weights.data(), sums.data());
        for (Index k = 0; k < width; ++k) {
          for (Index p = 0; p < count; ++p) products(j + k, p) += sums[p * kLanes + k];
        }
      });
      for (Index i = 0; i < size; ++i) {
        std::copy_n(products.at(cluster.position[i]), count, stacked.at(cluster.first + i));
      }
    });
  }
  copy(stacked.middle_rows(0, n), out.middle_cols(0, count));
  for (Index i = 0; i < n; ++i) out(i, count) = v[i] * (1 + factor.jitter());
}

}  // namespace gramian::hierarchical
