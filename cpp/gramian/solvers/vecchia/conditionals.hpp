// Small Gaussian conditionals, kLanes at a time: one in each lane of every vector.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/kernels/gram/custom_tables.hpp"
#include "gramian/linalg/llt.hpp"

namespace gramian::vecchia {

// Each row names some neighbours, of which any may be kAbsent, and lastly their target.
using NeighborSets = Strided<const std::int32_t>;

// Some conditioning sets, with all the points that they name.
struct SetBlock {
  const Points& points;
  const double* noise;  // of each point
  NeighborSets sets;    // of those points
  // The same points under a summand of the kernel, if that is what the targets are values of.
  const Points* part = nullptr;
  // What inducing points explain of each set's covariance, if there are any: a triangle for every
  // kLanes sets, stored as Conditionals stores one. The conditionals are then those of the rest.
  const double* explained = nullptr;
};

// The working space of one task. Vectors are (size, kLanes), and triangles are stored row after
// row with kLanes doubles an entry. Like a Scratch, it may only be a local variable.
class Conditionals {
 public:
  using Lanes = std::array<double, kLanes>;

  // Derivatives by parameters are kept as the kernel is evaluated, if they fit in the cache.
  explicit Conditionals(const SetBlock& block, Wanted wanted = Wanted::kValues);

  // Takes up the sets from `first`. The block's last set also fills any spare lanes.
  void gather(Index first);
  // Factors each set's covariance, all but the target's own pivot, and solves for weights().
  void factor(const Lanes& jitters);
  // Checks a lane's factor for the jitter ladder: the neighbours' part, or with the target.
  Breakdown breakdown(Index lane, bool with_target) const;

  // The point in place k of a lane's set, or the target in place of an absent one, whose weight is
  // zero.
  Index member(Index lane, Index k) const { return members_[k * kLanes + lane]; }
  // (size - 1, kLanes): the neighbours' weights in the target's conditional mean.
  const double* weights() const { return weights_.data(); }
  // The target's conditional variance without its own noise and jitter, which may be negative.
  double latent_variance(Index lane) const { return latent_variance_[lane]; }
  // One over its conditional deviation with them; zero if it has no variance at all.
  double precision_root(Index lane) const { return reciprocals_[(size_ - 1) * kLanes + lane]; }
  // Adds `scale` times the target's conditional mean to out, for each column of `values`.
  void add_mean(Index lane, ConstMatrix values, double scale, double* out) const;

  // Overwrites v with its solution against the covariance of the first `count` members.
  void solve(double* v, Index count) const;
  // Adds u^T dK v to sums (parameters + 1, kLanes): by each log parameter, then by the noise.
  void pull_back(const double* u, const double* v, double jitter, double* sums);
  // Writes out (size - 1, dimension, kLanes): the derivatives of the neighbours' covariances with
  // the target, by its coordinates.
  void covariance_slopes(double* out) const;

 private:
  // The members' features under one kernel, and their pairs in the triangle from a given row.
  struct SetPairs {
    SetPairs(const Points& source, Index size, Index first_row, Wanted wanted);
    void gather(const std::vector<Index>& members);
    void evaluate(double* out) const;

    const Points& points;
    Index first_row;
    Wanted wanted;
    CustomTables tables;
    Index tape_step;  // from one batch's tape to the next; zero if they share one
    Scratch panels, tape;
    std::vector<Pairs> batches;
  };

  double* row(Index i) const { return triangle_.data() + i * (i + 1) / 2 * kLanes; }
  template <Index Rows>
  void eliminate(Index i, Index j);
  void subtract_explained();
  void factor_column(Index j);
  void solve_upper(double* v, Index count) const;

  const SetBlock& block_;
  Index size_, first_ = 0;
  std::vector<Index> members_;
  Scratch triangle_, present_, noise_, diagonal_, reciprocals_, weights_;
  SetPairs whole_;
  std::optional<SetPairs> part_;
  Lanes latent_variance_{}, noise_share_{}, least_reciprocal_{};
};

}  // namespace gramian::vecchia
