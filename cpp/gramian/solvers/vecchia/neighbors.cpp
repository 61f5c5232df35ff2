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
GRAMIAN_INLINE double square(double step) {
  constexpr std::uint64_t kLastKept = std::uint64_t{1} << 29;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &step, sizeof bits);
  bits = (bits + kLastKept / 2 - 1 + (bits / kLastKept & 1)) & ~(kLastKept - 1);
  std::memcpy(&step, &bits, sizeof bits);
  return step * step;
}

GRAMIAN_INLINE double outside(double x, double low, double high) {
  return std::min(std::max(x, low), high) - x;
}

}  // namespace

// Takes the point farthest from all those taken, again and again. Each node knows its farthest
// point, so taking one only visits the nodes that it can bring closer.
class NeighborTree::Ordering {
 public:
  Ordering(NeighborTree& tree, Index first)
      : tree_(tree),
        gaps_(tree.root().end * kLeaf, kTaken),
        farthest_(tree.earliest_.size(), {kInfinity, 0}),
        leaves_(tree.root().end),
        point_(tree.dimension_) {
    const auto open = [&] {
      for (Index slot = 0; slot < tree.size_; ++slot) {
        if (tree.index_[slot] >= first) gaps_[slot] = kInfinity;
      }
      for (auto* each : {&farthest_, &leaves_})
        std::fill(each->begin(), each->end(), Farthest{kInfinity, 0});
    };
    // The first is the one nearest to the middle.
    for (Index j = 0; j < tree.dimension_; ++j) {
      point_[j] = (tree.boxes_[2 * j] + tree.boxes_[2 * j + 1]) / 2;
    }
    open();
    approach(tree.root().end);
    Index slot = -1;
    for (Index other = 0; other < tree.size_; ++other) {
      if (gaps_[other] >= 0 && (slot < 0 || gaps_[other] < gaps_[slot])) slot = other;
    }
    open();
    for (Index place = first; place < tree.size_; ++place, slot = farthest_[0].slot) {
      if (place % 256 == 0) checkpoint();
      tree.place_[slot] = place;
      gaps_[slot] = kTaken;
      const double* own = &tree.coordinates_[slot / kLeaf * kLeaf * tree.dimension_ + slot % kLeaf];
      for (Index j = 0; j < tree.dimension_; ++j) point_[j] = own[j * kLeaf];
      taken_leaf_ = slot / kLeaf;
      // The earliest points are the nearest to a large share of all the others.
      approach(kMostLeaves + 64 * tree.root().end / (place - first + 1));
    }
  }

 private:
  static constexpr double kTaken = -1;
  struct Farthest {
    double gap;
    Index slot;
  };

  void approach(Index budget) {
    budget_ = budget;
    visit(tree_.root());
  }

  void visit(Span span) {
    if (span.is_twig()) return visit_twig(span);
    Span near = span.left(), far = span.right();
    if (taken_leaf_ >= far.begin) std::swap(near, far);
    for (const Span& child : {near, far}) {
      const bool holds_taken = child.begin <= taken_leaf_ && taken_leaf_ < child.end;
      if (holds_taken || (budget_ > 0 && tree_.box_distance(point_.data(), child.node) <
                                             farthest_[child.node].gap)) {
        visit(child);
      }
    }
    const Index left = span.left().node, right = span.right().node;
    farthest_[span.node] = farthest_[farthest_[left].gap < farthest_[right].gap ? right : left];
  }

  void visit_twig(Span span) {
    double bounds[kTwig];
    tree_.twig_distances(point_.data(), span, bounds);
    Index count = 0, near[kTwig], best = span.begin;
    for (Index leaf = span.begin; leaf < span.end; ++leaf) {
      near[count] = leaf;
      count += static_cast<Index>(bounds[leaf - span.begin] < leaves_[leaf].gap) |
               (leaf == taken_leaf_ ? 1 : 0);
    }
    if (taken_leaf_ >= span.end) std::reverse(near, near + count);
    for (Index k = 0; k < count && budget_ > 0; ++k) visit_leaf(near[k]);
    double widest = leaves_[best].gap;
    for (Index leaf = best + 1; leaf < span.end; ++leaf) {
      best = widest < leaves_[leaf].gap ? leaf : best;
      widest = std::max(widest, leaves_[leaf].gap);
    }
    farthest_[span.node] = leaves_[best];
  }

  void visit_leaf(Index leaf) {
    --budget_;
    double distances[kLeaf];
    tree_.leaf_distances(point_.data(), leaf, distances);
    double* gaps = &gaps_[leaf * kLeaf];
    Vec widest = kTaken;
    for (Index k = 0; k < kLeaf; k += kWidth) {
      const Vec gap = min(Vec::load(gaps + k), Vec::load(distances + k));
      gap.store(gaps + k);
      widest = max(widest, gap);
    }
    widest.store(distances);
    Farthest& own = leaves_[leaf];
    const double gap = *std::max_element(distances, distances + kWidth);
    if (gap == own.gap && gaps_[own.slot] == gap) return;
    own = {gap, std::find(gaps, gaps + kLeaf, gap) - gaps_.data()};
  }

  NeighborTree& tree_;
  std::vector<double> gaps_;  // by slot: the squared distance to the nearest point taken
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
  for (std::vector<Span> level{root()}, next; !level.empty(); level.swap(next), next.clear()) {
    const auto count = static_cast<Index>(level.size());
    parallel_ranges(count, 1 + count / 64, 300.0 * size_, [&](Index begin, Index length) {
      for (Index k = begin; k < begin + length; ++k) split(points, level[k]);
    });
    for (const Span& span : level) {
      if (!span.is_leaf()) next.insert(next.end(), {span.left(), span.right()});
    }
  }
  place_ = index_;
  place_.resize(root().end * kLeaf, std::numeric_limits<Index>::max());
  if (first < size_) Ordering(*this, first);
  note_earliest(root());
  for (Index slot = 0; slot < size_; ++slot) order_[place_[slot]] = index_[slot];
  const Index least = std::max(first, 4 * kLeaf), half = size_ / 2;
  if (half <= least || may_stop_early()) return;
  const Buffer storage(half * dimension_);
  const Matrix earlier(storage.data(), half, dimension_);
  for (Index place = 0; place < half; ++place)
    std::copy_n(points.at(order_[place]), dimension_, earlier.at(place));
  for (Index count = half; count > least; count /= 2)
    coarser_.emplace_back(earlier.middle_rows(0, count), count);
}

// Finds the node's box, and divides its points at the median of the longest side.
void NeighborTree::split(ConstMatrix points, Span span) {
  Index* own = &index_[span.begin * kLeaf];
  const Index count = std::min(size_, span.end * kLeaf) - span.begin * kLeaf;
  double* box = &boxes_[span.node * dimension_ * 2];
  Index longest = 0;
  for (Index j = 0; j < dimension_; ++j) {
    double low = kInfinity, high = -kInfinity;
    for (Index k = 0; k < count; ++k) {
      low = std::min(low, points(own[k], j)), high = std::max(high, points(own[k], j));
    }
    box[2 * j] = low, box[2 * j + 1] = high;
    if (square(high - low) > square(box[2 * longest + 1] - box[2 * longest])) longest = j;
  }
  if (span.is_leaf()) {
    double* leaf = &coordinates_[span.begin * kLeaf * dimension_];
    for (Index k = 0; k < count; ++k) {
      for (Index j = 0; j < dimension_; ++j) leaf[j * kLeaf + k] = points(own[k], j);
    }
    for (Index k = 0; k < 2 * dimension_; ++k) leaf_boxes_[k * box_stride() + span.begin] = box[k];
    return;
  }
  // Both halves keep their indices in order, so the library's way of selecting leaves no trace.
  std::vector<std::pair<double, Index>> keys(count);
  for (Index k = 0; k < count; ++k) keys[k] = {points(own[k], longest), own[k]};
  const Index half = (span.middle() - span.begin) * kLeaf;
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

Index NeighborTree::note_earliest(Span span) {
  const Index* places = &place_[span.begin * kLeaf];
  return earliest_[span.node] =
             span.is_leaf() ? leaf_earliest_[span.begin] = *std::min_element(places, places + kLeaf)
                            : std::min(note_earliest(span.left()), note_earliest(span.right()));
}

double NeighborTree::box_distance(const double* point, Index node) const {
  const double* box = &boxes_[node * dimension_ * 2];
  double sum = 0;
  for (Index j = 0; j < dimension_; ++j) {
    sum += square(outside(point[j], box[2 * j], box[2 * j + 1]));
  }
  return sum;
}

void NeighborTree::twig_distances(const double* point, Span twig, double* out) const {
  double sums[kTwig] = {};
  for (Index j = 0, stride = box_stride(); j < dimension_; ++j) {
    const double *low = &leaf_boxes_[2 * j * stride + twig.begin], *high = low + stride;
    for (Index k = 0; k < kTwig; ++k) sums[k] += square(outside(point[j], low[k], high[k]));
  }
  std::copy_n(sums, kTwig, out);
}

void NeighborTree::leaf_distances(const double* point, Index leaf, double* out) const {
  const double* column = &coordinates_[leaf * dimension_ * kLeaf];
  double sums[kLeaf];
  for (Index k = 0; k < kLeaf; ++k) sums[k] = square(column[k] - point[0]);
  for (Index j = 1; j < dimension_; ++j) {
    column += kLeaf;
    for (Index k = 0; k < kLeaf; ++k) sums[k] += square(column[k] - point[j]);
  }
  std::copy_n(sums, kLeaf, out);
}

void NeighborTree::places(Index* out) const {
  for (Index slot = 0; slot < size_; ++slot) out[index_[slot]] = place_[slot];
}

std::vector<Index> renumber(const Index* sets, Index count, std::int32_t* local) {
  int bits = 1;
  while ((Index{1} << bits) < 2 * count) ++bits;
  std::vector<std::int32_t> table(std::size_t{1} << bits, -1);  // open addressing
  std::vector<Index> members;
  for (Index k = 0; k < count; ++k) {
    local[k] = kNobody;
    if (sets[k] == kNobody) continue;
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
