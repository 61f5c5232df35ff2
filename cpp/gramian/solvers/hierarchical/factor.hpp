// Recursive skeletonisation (Martinsson and Rokhlin, 2005; Minden, Damle, Ho and Ying, 2017) of
// K = k(t, t) + diag(noise), for sorted times t: K = F F^T, in time and memory linear in n.
#pragma once

#include "gramian/runtime/function_ref.hpp"
#include "gramian/solvers/hierarchical/cluster.hpp"

namespace gramian::hierarchical {

struct Settings {
  Index leaf_size;
  // Compressing a cluster of a points takes as long as this many times a^3 flops of a Cholesky
  // factorisation. Levels are added only while that pays, and the root takes all that is left.
  double compression_cost;
  // Called before each level with the number of doubles that it will keep. It throws to refuse.
  FunctionRef<void(double)> reserve;
};

using Level = std::vector<Cluster>;

// The greatest size or rank in a level.
inline Index largest(const Level& level, Index Cluster::* member) {
  Index most = 0;
  for (const Cluster& cluster : level) most = std::max(most, cluster.*member);
  return most;
}

// Calls task(cluster), threaded. It takes about `flops` for each entry of the cluster's block.
void for_clusters(const Level& level, double flops, FunctionRef<void(const Cluster&)> task);

// Immutable.
class Factor {
 public:
  // Adds `jitter` times the diagonal. Throws NotPositiveDefinite if K is too near to singular for
  // compression at rounding level to leave its inverse meaningful.
  Factor(const Scope& scope, const double* times, const double* noise, Index n, double jitter,
         Settings settings);

  const KernelPointer& kernel() const { return kernel_; }
  // From the leaves to the root, which is alone in the last and has no skeleton.
  const std::vector<Level>& levels() const { return levels_; }
  Index size() const { return size_; }
  Index stacked_size() const { return levels_.back()[0].skeleton_first; }
  double jitter() const { return jitter_; }
  double logdet() const { return logdet_; }
  // Whether numbers of the size of K and its inverse are far from being subnormal.
  bool can_flush() const { return can_flush_; }

  // out (n, c) = F^-1 b.
  void whiten(ConstMatrix b, Matrix out) const;
  // The first n rows of stacked (stacked_size(), c) are F^-T w. The others are the weights on each
  // skeleton that have the same effect outside its cluster.
  void unwhiten(ConstMatrix w, Matrix stacked) const;

 private:
  class Builder;

  KernelPointer kernel_;
  Index size_;
  double jitter_, logdet_ = 0;
  bool can_flush_ = false;
  std::vector<Level> levels_;
  std::vector<Buffer> blocks_;  // for each level
};

}  // namespace gramian::hierarchical
