#include <numeric>

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/vecchia/neighbors.hpp"

namespace gramian {

// Branch and bound (Friedman, Bentley and Finkel): depth first, and nearer child first. Candidates
// collect in a buffer, which is sorted and cut back only when it is full.
class NeighborTree::Search {
 public:
  explicit Search(Index count)
      : wanted_(count),
        capacity_(count + count / 2),
        candidates_(capacity_ + kLeaf + 1),
        buffer_(candidates_.size()),
        ends_(2 * candidates_.size() + 1) {}

  // Writes their places, and returns how many there are.
  Index run(const NeighborTree& tree, const double* point, Index limit, Index* out) {
    tree_ = &tree, point_ = point, limit_ = limit, found_ = sorted_ = 0;
    budget_ = kMostLeaves + wanted_;
    leaf_by_leaf_ = tree.may_stop_early();
    worst_ = {kInfinity, 0};
    visit(tree.root());
    if (found_ > sorted_) sort();
    for (Index k = 0; k < found_; ++k) out[k] = candidates_[k].place;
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
  bool may_improve(Candidate bound) const { return bound.place < limit_ && bound < worst_; }

  void visit(Subtree subtree) {
    if (subtree.is_leaf_group() && !leaf_by_leaf_) return visit_leaf_group(subtree);
    if (subtree.is_leaf()) return visit_leaf(subtree.begin);
    const auto bound = [&](Subtree child) {
      return Candidate{tree_->box_distance(point_, child.node), tree_->earliest_[child.node]};
    };
    const Subtree children[] = {subtree.left(), subtree.right()};
    const Candidate bounds[] = {bound(children[0]), bound(children[1])};
    const int nearer = bounds[1] < bounds[0] ? 1 : 0;
    for (const int side : {nearer, 1 - nearer}) {
      if (budget_ > 0 && may_improve(bounds[side])) visit(children[side]);
    }
  }

  void visit_leaf_group(Subtree subtree) {
    double bounds[kLeafGroup];
    Index leaves[kLeafGroup], count = 0;
    tree_->leaf_box_distances(point_, subtree, bounds);
    for (Index leaf = subtree.begin; leaf < subtree.end; ++leaf) {
      const double bound = bounds[count] = bounds[leaf - subtree.begin];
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
      if (may_improve({least, tree_->leaf_earliest_[leaf]})) visit_leaf(leaf);
    }
  }

  void visit_leaf(Index leaf) {
    --budget_;
    double distances[kLeaf];
    tree_->leaf_distances(point_, leaf, distances);
    const double radius = worst_.distance;
    Vec least = kInfinity;
    for (Index k = 0; k < kLeaf; k += kWidth) least = min(least, Vec::load(distances + k));
    if (select(Vec(radius) < least, 0.0, 1.0).sum() == 0) return;
    const Index *places = &tree_->place_[leaf * kLeaf], limit = limit_;
    Candidate* top = &candidates_[found_];
    for (Index k = 0; k < kLeaf; ++k) {
      *top = {distances[k], places[k]};
      top += static_cast<Index>(distances[k] <= radius) & (places[k] < limit ? 1 : 0);
    }
    found_ = top - candidates_.data();
    if (leaf_by_leaf_ && sorted_ > 0) return insert(sorted_, found_);
    if (found_ >= (sorted_ > 0 ? capacity_ : wanted_) && found_ > sorted_) sort();
  }

  // Keeps the best, in order. A bucket sort first leaves little for the insertion sort to do.
  void sort() {
    const Index count = found_, buckets = 2 * count;
    const Candidate* candidates = candidates_.data();
    double low = kInfinity, high = 0;
    for (Index k = 0; k < count; ++k) {
      low = std::min(low, candidates[k].distance), high = std::max(high, candidates[k].distance);
    }
    const double scale = static_cast<double>(buckets - 1) / std::max(high - low, 1e-290);
    const auto bucket = [&](Index k) {
      return static_cast<Index>((candidates[k].distance - low) * scale);
    };
    std::int32_t* ends = ends_.data();
    std::fill_n(ends, buckets + 1, 0);
    for (Index k = 0; k < count; ++k) ++ends[bucket(k) + 1];
    std::partial_sum(ends, ends + buckets + 1, ends);
    const Index in_contention =
        *std::lower_bound(ends, ends + buckets + 1, std::min(count, wanted_));
    Candidate* bucketed = buffer_.data();
    for (Index k = 0; k < count; ++k) bucketed[ends[bucket(k)]++] = candidates[k];
    candidates_.swap(buffer_);
    insert(1, in_contention);
  }

  // Moves these candidates in among those before them, which are in order, and keeps the best.
  void insert(Index first, Index end) {
    Candidate* candidates = candidates_.data();
    for (Index i = first; i < end; ++i) {
      const Candidate candidate = candidates[i];
      Index k = i;
      for (; k > 0 && candidate < candidates[k - 1]; --k) candidates[k] = candidates[k - 1];
      candidates[k] = candidate;
    }
    found_ = sorted_ = std::min(end, wanted_);
    if (found_ == wanted_) worst_ = candidates_[found_ - 1];
  }

  const Index wanted_, capacity_;
  std::vector<Candidate> candidates_, buffer_;
  std::vector<std::int32_t> ends_;
  Candidate worst_{};
  const NeighborTree* tree_ = nullptr;
  const double* point_ = nullptr;
  bool leaf_by_leaf_ = false;  // whether it goes leaf by leaf, and sorts after each
  Index limit_ = 0, found_ = 0, sorted_ = 0, budget_ = 0;
};

void NeighborTree::nearest(ConstMatrix queries, const Index* limits, Strided<Index> out) const {
  if (out.cols == 0) return;
  parallel_ranges(out.rows, 128, 2000.0 * out.cols * out.rows, [&](Index first, Index count) {
    Search search(out.cols);
    for (Index i = first; i < first + count; ++i) {
      const Index limit = limits != nullptr ? limits[i] : size_;
      const NeighborTree* smallest = this;
      for (const NeighborTree& tree : prefix_trees_)
        smallest = limit <= tree.size_ ? &tree : smallest;
      Index* own = out.at(i);
      const Index found = search.run(*smallest, queries.at(i), limit, own);
      for (Index k = 0; k < out.cols; ++k) own[k] = k < found ? order_[own[k]] : kAbsent;
    }
  });
}

}  // namespace gramian
