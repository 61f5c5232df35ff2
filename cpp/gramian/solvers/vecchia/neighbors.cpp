#include "gramian/solvers/vecchia/neighbors.hpp"

#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// The square of a step rounded as a float is exact, so fusing it into a sum changes nothing. Steps
// on a grid that differ only by rounding also become equal, whatever their unit.
GRAMIAN_INLINE double rounded_square(double step) {
  constexpr std::uint64_t kLastKept = std::uint64_t{1} << 29;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &step, sizeof bits);
  bits = (bits + kLastKept / 2 - 1 + (bits / kLastKept & 1)) & ~(kLastKept - 1);
  std::memcpy(&step, &bits, sizeof bits);
  return step * step;
}

GRAMIAN_INLINE double step_to_interval(double x, double low, double high) {
  return std::min(std::max(x, low), high) - x;
}

}  // namespace

// Farthest-point traversal (Gonzalez): repeatedly takes the point farthest from all those taken.
// Each node knows its farthest point, so taking one only visits the nodes that it can bring closer.
class NeighborTree::MaxMinOrdering {
 public:
  MaxMinOrdering(NeighborTree& tree, Index first)
      : tree_(tree),
        separations_(tree.root().end * kLeaf, kTaken),
        farthest_(tree.earliest_.size(), {kInfinity, 0}),
        leaves_(tree.root().end),
        point_(tree.dimension_) {
    const auto open = [&] {
      for (Index slot = 0; slot < tree.size_; ++slot) {
        if (tree.index_[slot] >= first) separations_[slot] = kInfinity;
      }
      for (auto* each : {&farthest_, &leaves_})
        std::fill(each->begin(), each->end(), Farthest{kInfinity, 0});
    };
    // The first is the one nearest to the middle.
    for (Index j = 0; j < tree.dimension_; ++j) {
      point_[j] = (tree.boxes_[2 * j] + tree.boxes_[2 * j + 1]) / 2;
    }
    open();
    update_separations(tree.root().end);
    Index slot = -1;
    for (Index other = 0; other < tree.size_; ++other) {
      if (separations_[other] >= 0 && (slot < 0 || separations_[other] < separations_[slot]))
        slot = other;
    }
    open();
    for (Index place = first; place < tree.size_; ++place, slot = farthest_[0].slot) {
      if (place % 256 == 0) checkpoint();
      tree.place_[slot] = place;
      separations_[slot] = kTaken;
      const double* own = &tree.coordinates_[slot / kLeaf * kLeaf * tree.dimension_ + slot % kLeaf];
      for (Index j = 0; j < tree.dimension_; ++j) point_[j] = own[j * kLeaf];
      taken_leaf_ = slot / kLeaf;
      // The earliest points are the nearest to a large share of all the others.
      update_separations(kMostLeaves + kEarlyVisits * tree.root().end / (place - first + 1));
    }
  }

 private:
  static constexpr double kTaken = -1;
  // The k-th point may also visit this many k-ths of all leaves. Part of the file format.
  static constexpr Index kEarlyVisits = 64;
  struct Farthest {
    double separation;
    Index slot;
  };

  void update_separations(Index budget) {
    budget_ = budget;
    visit(tree_.root());
  }

  void visit(Subtree subtree) {
    if (subtree.is_leaf_group()) return visit_leaf_group(subtree);
    Subtree near = subtree.left(), far = subtree.right();
    if (taken_leaf_ >= far.begin) std::swap(near, far);
    for (const Subtree& child : {near, far}) {
      const bool holds_taken = child.begin <= taken_leaf_ && taken_leaf_ < child.end;
      if (holds_taken || (budget_ > 0 && tree_.box_distance(point_.data(), child.node) <
                                             farthest_[child.node].separation)) {
        visit(child);
      }
    }
    const Index left = subtree.left().node, right = subtree.right().node;
    farthest_[subtree.node] =
        farthest_[farthest_[left].separation < farthest_[right].separation ? right : left];
  }

  void visit_leaf_group(Subtree subtree) {
    double bounds[kLeafGroup];
    tree_.leaf_box_distances(point_.data(), subtree, bounds);
    Index count = 0, near[kLeafGroup], best = subtree.begin;
    for (Index leaf = subtree.begin; leaf < subtree.end; ++leaf) {
      near[count] = leaf;
      count += static_cast<Index>(bounds[leaf - subtree.begin] < leaves_[leaf].separation) |
               (leaf == taken_leaf_ ? 1 : 0);
    }
    if (taken_leaf_ >= subtree.end) std::reverse(near, near + count);
    for (Index k = 0; k < count && budget_ > 0; ++k) visit_leaf(near[k]);
    double widest = leaves_[best].separation;
    for (Index leaf = best + 1; leaf < subtree.end; ++leaf) {
      best = widest < leaves_[leaf].separation ? leaf : best;
      widest = std::max(widest, leaves_[leaf].separation);
    }
    farthest_[subtree.node] = leaves_[best];
  }

  void visit_leaf(Index leaf) {
    --budget_;
    double distances[kLeaf];
    tree_.leaf_distances(point_.data(), leaf, distances);
    double* separations = &separations_[leaf * kLeaf];
    Vec widest = kTaken;
    for (Index k = 0; k < kLeaf; k += kWidth) {
      const Vec separation = min(Vec::load(separations + k), Vec::load(distances + k));
      separation.store(separations + k);
      widest = max(widest, separation);
    }
    widest.store(distances);
    Farthest& own = leaves_[leaf];
    const double separation = *std::max_element(distances, distances + kWidth);
    if (separation == own.separation && separations_[own.slot] == separation) return;
    own = {separation,
           std::find(separations, separations + kLeaf, separation) - separations_.data()};
  }

  NeighborTree& tree_;
  std::vector<double> separations_;  // by slot: the squared distance to the nearest point taken
  std::vector<Farthest> farthest_, leaves_;  // by node, and by leaf
  std::vector<double> point_;
  Index taken_leaf_ = -1, budget_ = 0;
};

NeighborTree::NeighborTree(ConstMatrix points, Index first)
    : size_(points.rows), dimension_(points.cols), index_(size_), order_(size_) {
  if (size_ == 0) return;
  const Index nodes = 2 * root().end - 1;
  coordinates_.resize(root().end * kLeaf * dimension_);
  boxes_.resize(nodes * dimension_ * 2);
  leaf_boxes_.resize(dimension_ * 2 * box_stride());
  earliest_.resize(nodes);
  leaf_earliest_.resize(root().end);
  std::iota(index_.begin(), index_.end(), Index{0});
  for (std::vector<Subtree> level{root()}, next; !level.empty(); level.swap(next), next.clear()) {
    const auto count = static_cast<Index>(level.size());
    parallel_ranges(count, 1 + count / 64, 300.0 * size_, [&](Index begin, Index length) {
      for (Index k = begin; k < begin + length; ++k) split(points, level[k]);
    });
    for (const Subtree& subtree : level) {
      if (!subtree.is_leaf()) next.insert(next.end(), {subtree.left(), subtree.right()});
    }
  }
  place_ = index_;
  place_.resize(root().end * kLeaf, std::numeric_limits<Index>::max());
  if (first < size_) MaxMinOrdering(*this, first);
  record_earliest(root());
  for (Index slot = 0; slot < size_; ++slot) order_[place_[slot]] = index_[slot];
  const Index least = std::max(first, 4 * kLeaf), half = size_ / 2;
  if (half <= least || may_stop_early()) return;
  const Buffer storage(half * dimension_);
  const Matrix earlier(storage.data(), half, dimension_);
  for (Index place = 0; place < half; ++place)
    std::copy_n(points.at(order_[place]), dimension_, earlier.at(place));
  for (Index count = half; count > least; count /= 2)
    prefix_trees_.emplace_back(earlier.middle_rows(0, count), count);
}

// Finds the node's box, and divides its points at the median of the longest side.
void NeighborTree::split(ConstMatrix points, Subtree subtree) {
  Index* own = &index_[subtree.begin * kLeaf];
  const Index count = std::min(size_, subtree.end * kLeaf) - subtree.begin * kLeaf;
  double* box = &boxes_[subtree.node * dimension_ * 2];
  Index longest = 0;
  for (Index j = 0; j < dimension_; ++j) {
    double low = kInfinity, high = -kInfinity;
    for (Index k = 0; k < count; ++k) {
      low = std::min(low, points(own[k], j)), high = std::max(high, points(own[k], j));
    }
    box[2 * j] = low, box[2 * j + 1] = high;
    if (rounded_square(high - low) > rounded_square(box[2 * longest + 1] - box[2 * longest]))
      longest = j;
  }
  if (subtree.is_leaf()) {
    double* leaf = &coordinates_[subtree.begin * kLeaf * dimension_];
    for (Index k = 0; k < count; ++k) {
      for (Index j = 0; j < dimension_; ++j) leaf[j * kLeaf + k] = points(own[k], j);
    }
    for (Index k = 0; k < 2 * dimension_; ++k)
      leaf_boxes_[k * box_stride() + subtree.begin] = box[k];
    return;
  }
  // Both halves keep their indices in order, so the library's way of selecting leaves no trace.
  std::vector<std::pair<double, Index>> keys(count);
  for (Index k = 0; k < count; ++k) keys[k] = {points(own[k], longest), own[k]};
  const Index half = (subtree.middle() - subtree.begin) * kLeaf;
  std::nth_element(keys.begin(), keys.begin() + half, keys.end());
  const auto [value, index] = keys[half];
  Index lower = 0, upper = 0;
  for (Index k = 0; k < count; ++k) {
    const Index i = own[k];
    const double key = points(i, longest);
    const Index below = static_cast<Index>(key < value) | (key == value && i < index ? 1 : 0);
    own[lower] = keys[upper].second = i;
    lower += below, upper += 1 - below;
  }
  for (Index k = 0; k < upper; ++k) own[half + k] = keys[k].second;
}

Index NeighborTree::record_earliest(Subtree subtree) {
  const Index* places = &place_[subtree.begin * kLeaf];
  return earliest_[subtree.node] =
             subtree.is_leaf()
                 ? leaf_earliest_[subtree.begin] = *std::min_element(places, places + kLeaf)
                 : std::min(record_earliest(subtree.left()), record_earliest(subtree.right()));
}

double NeighborTree::box_distance(const double* point, Index node) const {
  const double* box = &boxes_[node * dimension_ * 2];
  double sum = 0;
  for (Index j = 0; j < dimension_; ++j) {
    sum += rounded_square(step_to_interval(point[j], box[2 * j], box[2 * j + 1]));
  }
  return sum;
}

void NeighborTree::leaf_box_distances(const double* point, Subtree group, double* out) const {
  double sums[kLeafGroup] = {};
  for (Index j = 0, stride = box_stride(); j < dimension_; ++j) {
    const double *low = &leaf_boxes_[2 * j * stride + group.begin], *high = low + stride;
    for (Index k = 0; k < kLeafGroup; ++k)
      sums[k] += rounded_square(step_to_interval(point[j], low[k], high[k]));
  }
  std::copy_n(sums, kLeafGroup, out);
}

void NeighborTree::leaf_distances(const double* point, Index leaf, double* out) const {
  const double* column = &coordinates_[leaf * dimension_ * kLeaf];
  double sums[kLeaf];
  for (Index k = 0; k < kLeaf; ++k) sums[k] = rounded_square(column[k] - point[0]);
  for (Index j = 1; j < dimension_; ++j) {
    column += kLeaf;
    for (Index k = 0; k < kLeaf; ++k) sums[k] += rounded_square(column[k] - point[j]);
  }
  std::copy_n(sums, kLeaf, out);
}

void NeighborTree::places(Index* out) const {
  for (Index slot = 0; slot < size_; ++slot) out[index_[slot]] = place_[slot];
}

std::vector<Index> renumber(const Index* sets, Index count, std::int32_t* local) {
  int bits = 1;
  while ((Index{1} << bits) < 2 * count) ++bits;
  std::vector<std::int32_t> table(std::size_t{1} << bits,
                                  -1);  // open addressing, with Knuth's multiplicative hash
  std::vector<Index> members;
  for (Index k = 0; k < count; ++k) {
    local[k] = kAbsent;
    if (sets[k] == kAbsent) continue;
    std::size_t cell = static_cast<std::uint64_t>(sets[k]) * 0x9E3779B97F4A7C15U >> (64 - bits);
    while (table[cell] >= 0 && members[table[cell]] != sets[k]) cell = (cell + 1) % table.size();
    if (table[cell] < 0) {
      table[cell] = static_cast<std::int32_t>(members.size());
      members.push_back(sets[k]);
    }
    local[k] = table[cell];
  }
  return members;
}

}  // namespace gramian
