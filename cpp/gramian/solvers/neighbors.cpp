#include "gramian/solvers/neighbors.hpp"

#include <limits>
#include <numeric>
#include <utility>

#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kMostLeaves = 512;  // that one search visits
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The square of a float is exact in a double, so fusing it into a sum changes nothing. Steps on a
// grid that differ only by rounding also become equal, whatever their unit.
GRAMIAN_INLINE double square(double step) {
  const double rounded = static_cast<float>(step);
  return rounded * rounded;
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
        point_(tree.dimension_) {
    const auto open = [&] {
      for (Index slot = 0; slot < tree.size_; ++slot) {
        if (tree.index_[slot] >= first) gaps_[slot] = kInfinity;
      }
      std::fill(farthest_.begin(), farthest_.end(), Farthest{kInfinity, 0});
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
    if (span.is_leaf()) return visit_leaf(span);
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

  void visit_leaf(Span span) {
    --budget_;
    double distances[kLeaf];
    tree_.leaf_distances(point_.data(), span.begin, distances);
    double* gaps = &gaps_[span.begin * kLeaf];
    Vec widest = kTaken;
    for (Index k = 0; k < kLeaf; k += kWidth) {
      const Vec gap = min(Vec::load(gaps + k), Vec::load(distances + k));
      gap.store(gaps + k);
      widest = max(widest, gap);
    }
    widest.store(distances);
    Farthest& own = farthest_[span.node];
    const double gap = *std::max_element(distances, distances + kWidth);
    if (gap == own.gap && gaps_[own.slot] == gap) return;
    own = {gap, std::find(gaps, gaps + kLeaf, gap) - gaps_.data()};
  }

  NeighborTree& tree_;
  std::vector<double> gaps_;  // by slot: the squared distance to the nearest point taken
  std::vector<Farthest> farthest_;
  std::vector<double> point_;
  Index taken_leaf_ = -1, budget_ = 0;
};

// The nearest points to one query after another, depth first and nearer child first.
class NeighborTree::Search {
 public:
  Search(const NeighborTree& tree, Index count) : tree_(tree), best_(count) {}

  void run(const double* point, Index limit, Index* out) {
    point_ = point, limit_ = limit, found_ = 0;
    budget_ = kMostLeaves + static_cast<Index>(best_.size());
    worst_ = {kInfinity, 0, 0};
    visit(tree_.root());
    std::fill_n(out, best_.size(), kNobody);
    for (Index k = 0; k < found_; ++k) out[k] = tree_.index_[best_[k].slot];
  }

 private:
  struct Candidate {
    double distance;
    Index place, slot;

    bool operator<(const Candidate& other) const {
      return distance < other.distance || (distance == other.distance && place < other.place);
    }
  };

  // No point below the node is better than this.
  Candidate bound(Span span) const {
    return {tree_.box_distance(point_, span.node), tree_.earliest_[span.node], 0};
  }

  void visit(Span span) {
    if (span.is_leaf()) return visit_leaf(span.begin);
    const Span children[] = {span.left(), span.right()};
    const Candidate bounds[] = {bound(children[0]), bound(children[1])};
    const int nearer = bounds[1] < bounds[0] ? 1 : 0;
    for (const int side : {nearer, 1 - nearer}) {
      if (budget_ > 0 && bounds[side].place < limit_ && bounds[side] < worst_) {
        visit(children[side]);
      }
    }
  }

  void visit_leaf(Index leaf) {
    --budget_;
    double distances[kLeaf];
    tree_.leaf_distances(point_, leaf, distances);
    Vec least = kInfinity;
    for (Index k = 0; k < kLeaf; k += kWidth) least = min(least, Vec::load(distances + k));
    if (select(Vec(worst_.distance) < least, 0.0, 1.0).sum() == 0) return;
    const Index* places = &tree_.place_[leaf * kLeaf];
    Index hopeful[kLeaf], count = 0;
    for (Index k = 0, size = tree_.leaf_size(leaf); k < size; ++k) {
      hopeful[count] = k;
      count += static_cast<Index>(distances[k] <= worst_.distance) & (places[k] < limit_ ? 1 : 0);
    }
    for (Index h = 0; h < count; ++h) {
      const Index k = hopeful[h];
      offer({distances[k], places[k], leaf * kLeaf + k});
    }
  }

  void offer(Candidate candidate) {
    if (!(candidate < worst_)) return;
    const auto wanted = static_cast<Index>(best_.size());
    Index k = found_ < wanted ? found_++ : wanted - 1;
    for (; k > 0 && candidate < best_[k - 1]; --k) best_[k] = best_[k - 1];
    best_[k] = candidate;
    if (found_ == wanted) worst_ = best_.back();
  }

  const NeighborTree& tree_;
  std::vector<Candidate> best_;
  Candidate worst_{};
  const double* point_ = nullptr;
  Index limit_ = 0, found_ = 0, budget_ = 0;
};

NeighborTree::NeighborTree(ConstMatrix points, Index first)
    : size_(points.rows), dimension_(points.cols), index_(size_) {
  if (size_ == 0) return;
  const Index nodes = 2 * root().end - 1;
  coordinates_.resize(root().end * kLeaf * dimension_);
  boxes_.resize(nodes * dimension_ * 2);
  earliest_.resize(nodes);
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
  if (first < size_) Ordering(*this, first);
  note_earliest(root());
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
             span.is_leaf() ? *std::min_element(places, places + leaf_size(span.begin))
                            : std::min(note_earliest(span.left()), note_earliest(span.right()));
}

double NeighborTree::box_distance(const double* point, Index node) const {
  const double* box = &boxes_[node * dimension_ * 2];
  double sum = 0;
  for (Index j = 0; j < dimension_; ++j) {
    sum += square(std::min(std::max(point[j], box[2 * j]), box[2 * j + 1]) - point[j]);
  }
  return sum;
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

void NeighborTree::nearest(ConstMatrix queries, const Index* limits, Strided<Index> out) const {
  if (out.cols == 0) return;
  parallel_ranges(out.rows, 128, 2000.0 * out.cols * out.rows, [&](Index first, Index count) {
    Search search(*this, out.cols);
    for (Index i = first; i < first + count; ++i) {
      search.run(queries.at(i), limits != nullptr ? limits[i] : size_, out.at(i));
    }
  });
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
