#include <numeric>

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/vecchia/neighbors.hpp"

namespace gramian {

// The nearest points to one query after another, depth first and nearer child first. Those that may
// be among them pile up, and are sorted only now and then.
class NeighborTree::Search {
 public:
  explicit Search(Index count)
      : wanted_(count),
        full_(count + count / 2),
        pile_(full_ + kLeaf + 1),
        spare_(pile_.size()),
        ends_(2 * pile_.size() + 1) {}

  // Writes their places, and returns how many there are.
  Index run(const NeighborTree& tree, const double* point, Index limit, Index* out) {
    tree_ = &tree, point_ = point, limit_ = limit, found_ = sorted_ = 0;
    budget_ = kMostLeaves + wanted_;
    plain_ = tree.may_stop_early();
    worst_ = {kInfinity, 0};
    visit(tree.root());
    if (found_ > sorted_) sort();
    for (Index k = 0; k < found_; ++k) out[k] = pile_[k].place;
    return found_;
  }

 private:
  struct Candidate {
    double distance;
    Index place;

    bool operator<(const Candidate& other) const {
      return distance < other.distance || (distance == other.distance && place < other.place);
    }
  };

  // Whether to visit points of which none is better than this.
  bool promises(Candidate bound) const { return bound.place < limit_ && bound < worst_; }

  void visit(Span span) {
    if (span.is_twig() && !plain_) return visit_twig(span);
    if (span.is_leaf()) return visit_leaf(span.begin);
    const auto bound = [&](Span child) {
      return Candidate{tree_->box_distance(point_, child.node), tree_->earliest_[child.node]};
    };
    const Span children[] = {span.left(), span.right()};
    const Candidate bounds[] = {bound(children[0]), bound(children[1])};
    const int nearer = bounds[1] < bounds[0] ? 1 : 0;
    for (const int side : {nearer, 1 - nearer}) {
      if (budget_ > 0 && promises(bounds[side])) visit(children[side]);
    }
  }

  void visit_twig(Span span) {
    double bounds[kTwig];
    Index leaves[kTwig], count = 0;
    tree_->twig_distances(point_, span, bounds);
    for (Index leaf = span.begin; leaf < span.end; ++leaf) {
      const double bound = bounds[count] = bounds[leaf - span.begin];
      leaves[count] = leaf;
      count += bound <= worst_.distance ? 1 : 0;
    }
    while (count > 0) {
      Index nearest = 0;
      double least = bounds[0];
      for (Index k = 1; k < count; ++k) {
        nearest = bounds[k] < least ? k : nearest;
        least = std::min(least, bounds[k]);
      }
      if (least > worst_.distance) return;
      const Index leaf = leaves[nearest];
      --count, leaves[nearest] = leaves[count], bounds[nearest] = bounds[count];
      if (promises({least, tree_->leaf_earliest_[leaf]})) visit_leaf(leaf);
    }
  }

  void visit_leaf(Index leaf) {
    --budget_;
    double distances[kLeaf];
    tree_->leaf_distances(point_, leaf, distances);
    const double reach = worst_.distance;
    Vec least = kInfinity;
    for (Index k = 0; k < kLeaf; k += kWidth) least = min(least, Vec::load(distances + k));
    if (select(Vec(reach) < least, 0.0, 1.0).sum() == 0) return;
    const Index *places = &tree_->place_[leaf * kLeaf], limit = limit_;
    Candidate* top = &pile_[found_];
    for (Index k = 0; k < kLeaf; ++k) {
      *top = {distances[k], places[k]};
      top += static_cast<Index>(distances[k] <= reach) & (places[k] < limit ? 1 : 0);
    }
    found_ = top - pile_.data();
    if (plain_ && sorted_ > 0) return insert(sorted_, found_);
    if (found_ >= (sorted_ > 0 ? full_ : wanted_) && found_ > sorted_) sort();
  }

  // Keeps the best, in order. Dealing them into buckets first leaves few for the insertions to
  // move.
  void sort() {
    const Index count = found_, buckets = 2 * count;
    const Candidate* pile = pile_.data();
    double low = kInfinity, high = 0;
    for (Index k = 0; k < count; ++k) {
      low = std::min(low, pile[k].distance), high = std::max(high, pile[k].distance);
    }
    const double scale = static_cast<double>(buckets - 1) / std::max(high - low, 1e-290);
    const auto bucket = [&](Index k) {
      return static_cast<Index>((pile[k].distance - low) * scale);
    };
    std::int32_t* ends = ends_.data();
    std::fill_n(ends, buckets + 1, 0);
    for (Index k = 0; k < count; ++k) ++ends[bucket(k) + 1];
    std::partial_sum(ends, ends + buckets + 1, ends);
    const Index hopeful = *std::lower_bound(ends, ends + buckets + 1, std::min(count, wanted_));
    Candidate* dealt = spare_.data();
    for (Index k = 0; k < count; ++k) dealt[ends[bucket(k)]++] = pile[k];
    pile_.swap(spare_);
    insert(1, hopeful);
  }

  // Moves these candidates in among those before them, which are in order, and keeps the best.
  void insert(Index first, Index end) {
    Candidate* pile = pile_.data();
    for (Index i = first; i < end; ++i) {
      const Candidate candidate = pile[i];
      Index k = i;
      for (; k > 0 && candidate < pile[k - 1]; --k) pile[k] = pile[k - 1];
      pile[k] = candidate;
    }
    found_ = sorted_ = std::min(end, wanted_);
    if (found_ == wanted_) worst_ = pile_[found_ - 1];
  }

  const Index wanted_, full_;
  std::vector<Candidate> pile_, spare_;
  std::vector<std::int32_t> ends_;
  Candidate worst_{};
  const NeighborTree* tree_ = nullptr;
  const double* point_ = nullptr;
  bool plain_ = false;  // whether it goes leaf by leaf, and sorts after each
  Index limit_ = 0, found_ = 0, sorted_ = 0, budget_ = 0;
};

void NeighborTree::nearest(ConstMatrix queries, const Index* limits, Strided<Index> out) const {
  if (out.cols == 0) return;
  parallel_ranges(out.rows, 128, 2000.0 * out.cols * out.rows, [&](Index first, Index count) {
    Search search(out.cols);
    for (Index i = first; i < first + count; ++i) {
      const Index limit = limits != nullptr ? limits[i] : size_;
      const NeighborTree* smallest = this;
      for (const NeighborTree& tree : coarser_) smallest = limit <= tree.size_ ? &tree : smallest;
      Index* own = out.at(i);
      const Index found = search.run(*smallest, queries.at(i), limit, own);
      for (Index k = 0; k < out.cols; ++k) own[k] = k < found ? order_[own[k]] : kNobody;
    }
  });
}

}  // namespace gramian
