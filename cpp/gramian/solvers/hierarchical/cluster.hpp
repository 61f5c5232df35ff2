// One step of recursive skeletonisation: the elimination of a cluster's redundant points.
//
// The cluster's active points are ordered as the redundant ones, R, and then the skeleton, S. With
// K[outside, R] = K[outside, S] T, the variables f_R - T^T f_S are independent of everything
// outside. In those variables the cluster's block of the matrix is
//
//   [ L L^T    L C^T              ]
//   [ C L^T    C C^T + complement ]
//
// and only the Schur complement goes on to the parent, whose active points are its children's
// skeletons.
#pragma once

#include "gramian/linalg/llt.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/solvers/hierarchical/outside.hpp"

namespace gramian::hierarchical {

// A "stacked" array has a row for each active point of each level, from the leaves up. So it begins
// with the points themselves, and a parent's rows are its children's skeletons in turn.
struct Cluster {
  Interval cell;                        // the cells of a level tile the line
  Index first_child = 0, children = 0;  // in the level below; a leaf has none
  Index first = 0, size = 0;            // its active points, as stacked rows
  Index skeleton_first = 0, rank = 0;   // its skeleton, as stacked rows
  Index whitened_first = 0;             // its redundant points, in the order of elimination
  std::vector<Index> position;          // (size,) of each stacked row, in the order R, S
  std::vector<double> times;            // (size,) in that order
  Matrix block{nullptr, 0, 0};          // (size, size): [L, T^T; C, complement]
  std::vector<double> reciprocals;      // of the diagonal of L

  Index redundant() const { return size - rank; }
  Triangle l() const { return {block.block(0, 0, redundant(), redundant()), reciprocals.data()}; }
  Matrix c() const { return block.block(redundant(), 0, rank, redundant()); }
  Matrix t() const { return block.block(0, redundant(), redundant(), rank).transposed(); }
  // The corner S, S of any (size, size) matrix in the order R, S.
  Matrix corner(Matrix whole) const { return whole.block(redundant(), redundant(), rank, rank); }
  // Where the skeleton of a child lies in the order R, S.
  const Index* positions_of(const Cluster& child) const {
    return position.data() + (child.skeleton_first - first);
  }

  // Calls visit(i, j, entry) for the lower triangle of a child's corner, with the entry of the
  // lower triangle of `whole` (size, size) that holds it.
  template <class Visit>
  void for_corner_of(const Cluster& child, Matrix whole, const Visit& visit) const {
    const Index* at = positions_of(child);
    for (Index i = 0; i < child.rank; ++i) {
      for (Index j = 0; j <= i; ++j) {
        visit(i, j, whole(std::max(at[i], at[j]), std::min(at[i], at[j])));
      }
    }
  }

  // Factors `block`, given its lower triangle and T. Only the complement's lower triangle is valid.
  Breakdown eliminate();

  // For packed b (size, about kBreadth at most), on this thread. `forward` leaves the whitened rows
  // in R, and the parent's right-hand side in S. `backward` is its transpose.
  void forward(Panels b) const;
  void backward(Panels b) const;

  // Selected inversion, in square-root form. With V^T V the block S, S of the inverse of the parent
  // level's matrix, g^T g is the cluster's block of this level's. Passing the blocks themselves
  // down would square the condition number, since the regression of S on R can be large.
  void inverse_root(ConstMatrix v, Matrix g) const;
  // The lower triangle of z = g^T g.
  void inverse(ConstMatrix g, Matrix z) const;

  // Between the cluster's rows of a stacked array and a matrix in the order R, S.
  void gather(ConstMatrix stacked, Matrix to) const;
  Panels gather_packed(ConstMatrix stacked, double* storage) const;
  void scatter(Panels from, Matrix stacked) const;
};

}  // namespace gramian::hierarchical
