// The geometry of the Vecchia solver: max-min order (Guinness, 2018), and nearest earlier
// neighbours.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "gramian/linalg/views.hpp"

namespace gramian {

// Fills the entries of a set for which there are too few points.
constexpr Index kAbsent = -1;

// A k-d tree (Bentley) over ordered points; a point's place is its position in that order. Its
// answers are the same on every machine: distances are rounded alike with and without FMA, and ties
// go to the earlier point. They are exact unless a search meets more than 16384 points, as it can
// in many dimensions; it then stops, which keeps the cost at O(n log n) and the answers near. Saved
// models hold no neighbours, so where a search stops, and hence its path, is part of the file
// format.
class NeighborTree {
 public:
  // Points before `first` keep their places; the rest follow in max-min order. Coordinates must
  // lie within the range of a float.
  NeighborTree(ConstMatrix points, Index first);

  Index size() const { return size_; }
  Index dimension() const { return dimension_; }
  // If so, a search takes no shortcut, since each would change the leaves that it gets to.
  bool may_stop_early() const { return root().end > kMostLeaves && dimension_ > 3; }
  // The points leaf by leaf, so that those near in this list are near in space.
  const Index* by_leaf() const { return index_.data(); }
  // (n,): the place of each point in the order.
  void places(Index* out) const;
  // out (queries, count): for each query the nearest points, nearest first, among those whose place
  // is below its limit. Without `limits`, among all.
  void nearest(ConstMatrix queries, const Index* limits, Strided<Index> out) const;

 private:
  static constexpr Index kLeaf = 32;         // points
  static constexpr Index kLeafGroup = 16;    // leaves, at most, whose boxes are measured together
  static constexpr Index kMostLeaves = 512;  // that one search visits
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // A node, and the leaves below it. Nodes are numbered in prefix order.
  struct Subtree {
    Index node, begin, end;

    bool is_leaf() const { return end - begin == 1; }
    bool is_leaf_group() const { return end - begin <= kLeafGroup; }
    Index middle() const { return (begin + end) / 2; }
    Subtree left() const { return {node + 1, begin, middle()}; }
    Subtree right() const { return {node + 2 * (middle() - begin), middle(), end}; }
  };
  class MaxMinOrdering;
  class Search;

  Subtree root() const { return {0, 0, ceil_div(size_, kLeaf)}; }
  Index box_stride() const { return root().end + kLeafGroup; }
  void split(ConstMatrix points, Subtree subtree);
  Index record_earliest(Subtree subtree);
  // Squared distances from a point: to the box of a node, to those of a group's leaves, and to each
  // slot of a leaf.
  double box_distance(const double* point, Index node) const;
  void leaf_box_distances(const double* point, Subtree group, double* out) const;
  void leaf_distances(const double* point, Index leaf, double* out) const;

  Index size_, dimension_;
  std::vector<Index> index_, place_;  // by slot: kLeaf slots make a leaf
  std::vector<Index> order_;          // (n,): the point in each place
  std::vector<double> coordinates_;   // (leaves, d, kLeaf)
  std::vector<double> boxes_;         // (nodes, d, 2)
  std::vector<double> leaf_boxes_;    // (d, 2, box_stride())
  // The lowest place below each node, and in each leaf.
  std::vector<Index> earliest_, leaf_earliest_;
  // Over the first half of the order, the first quarter, and so on, for searches among those alone.
  std::vector<NeighborTree> prefix_trees_;
};

// Numbers the points that `sets` mention from zero, as they first appear, and returns them in that
// order. Writes the sets in those numbers to `local`.
std::vector<Index> renumber(const Index* sets, Index count, std::int32_t* local);

}  // namespace gramian
