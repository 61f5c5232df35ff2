#include "gramian/kernels/maps/warp.hpp"

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "gramian/kernels/maps/direction.hpp"
#include "gramian/kernels/maps/mapped.hpp"
#include "gramian/runtime/memory.hpp"

namespace gramian {
namespace {

constexpr double kGap = -0x1.5a5a5a5a5a5a5p-1000;  // GAP, of _inputs/levels.py
constexpr std::size_t kConstantsOfColumn = 5;

class Warped final : public Mapped {
 public:
  Warped(Warp warp, NodePointer child, KernelLayout& layout)
      : Mapped(std::move(child), warp.first, warp.count, layout),
        warp_(std::move(warp)),
        tag_(layout.features++),
        error_(layout.features++),
        tape_size_(layout.tape) {}

  void derive_features(double* panel) const override {
    Mapped::derive_features(panel);
    bool has_gaps = false;
    for (Index lane = 0; lane < kLanes; ++lane) {
      panel[tag_ * kLanes + lane] = tag_of(panel + lane), panel[error_ * kLanes + lane] = 0;
      has_gaps |= panel[tag_ * kLanes + lane] != 0;
    }
    if (!has_gaps) return;
    with_change(panel, [&](const Pairs&, double*, const double* k) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        const double variance = k[lane] - 2 * k[kLanes + lane] + k[2 * kLanes + lane];
        if (panel[tag_ * kLanes + lane] != 0)
          panel[error_ * kLanes + lane] = std::max(variance, 0.0);
      }
    });
  }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    Mapped::forward(pairs, tape, keep, values);
    for (Index r = 0; r < pairs.rows; ++r) {
      if (!may_have_gaps(pairs, r)) continue;
      for (Index v = 0; v < kVectors; ++v) {
        if_same_gaps(pairs, r, v, pairs.right(r, error_, v) * amplitude_)
            .add_to(values + r * kLanes + v * kWidth);
      }
    }
  }

 private:
  // The error's variance is taken not to depend on the coordinates, as under a stationary child.
  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    Mapped::reverse(pairs, tape, weights, sums);
    if (sums.by_parameter == nullptr) return;
    for (Index r = 0; r < pairs.rows; ++r) {
      if (!may_have_gaps(pairs, r)) continue;
      std::array<double, 3 * kLanes> of_change{};
      bool is_needed = false;
      for (Index v = 0; v < kVectors; ++v) {
        const Vec weight = if_same_gaps(pairs, r, v, rows_of(weights)(r, v) * amplitude_);
        is_needed |= (Vec(0.0) < abs(weight)).any();
        double* to = of_change.data() + v * kWidth;
        weight.store(to), (weight * -2.0).store(to + kLanes), weight.store(to + 2 * kLanes);
      }
      if (!is_needed) continue;
      with_change(pairs.b[r], [&](const Pairs& three, double* own_tape, const double*) {
        child_->pull_back(three, own_tape, of_change.data(), {sums.by_parameter, nullptr});
      });
    }
  }

  void embed(double* panel) const override {
    double* to = panel + warp_.first * kLanes;
    for (const Warp::Column& column : warp_.columns) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        const double raw = panel[column.feature * kLanes + lane],
                     x = raw == kGap ? column.fill : raw;
        *to++ = std::isinf(column.width)
                    ? x
                    : column.width * std::asinh((x - column.origin) / column.width);
        if (column.mark >= 0) panel[column.mark * kLanes + lane] = raw == kGap ? 1.0 : 0.0;
      }
    }
  }

  void add_by_coordinates(const double* panel, const double* by_mapped,
                          double* by_coordinate) const override {
    for (const Warp::Column& column : warp_.columns) {
      for (Index k = column.feature * kLanes; k < (column.feature + 1) * kLanes; ++k, ++by_mapped) {
        if (panel[k] == kGap) continue;
        by_coordinate[k] += *by_mapped / std::hypot(1.0, (panel[k] - column.origin) / column.width);
      }
    }
  }

  // Zero for a point without gaps, and otherwise a positive hash of all its coordinates.
  double tag_of(const double* point) const {
    const auto is_gap = [&](const Warp::Column& c) { return point[c.feature * kLanes] == kGap; };
    if (std::none_of(warp_.columns.begin(), warp_.columns.end(), is_gap)) return 0;
    std::uint64_t hash = 0;
    for (Index j = 0; j < warp_.point_size; ++j) {
      const double coordinate = point[j * kLanes] == 0 ? 0.0 : point[j * kLanes];
      std::uint64_t bits = 0;
      std::memcpy(&bits, &coordinate, sizeof bits);
      hash ^= bits;
      for (int round = 0; round < 2; ++round) hash = (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15;
    }
    return static_cast<double>((hash >> 12) + 1);
  }

  bool may_have_gaps(const Pairs& pairs, Index r) const {
    return pairs.zipped || pairs.a[r][tag_ * kLanes] != 0;
  }

  // `value` where the pair is one point with gaps and itself, and zero elsewhere.
  Vec if_same_gaps(const Pairs& pairs, Index r, Index v, Vec value) const {
    const Vec a = pairs.left(r, tag_, v), b = pairs.right(r, tag_, v);
    return select((a < b) | (b < a) | (a < Vec(1.0)), 0.0, value);
  }

  // Calls body(pairs, tape, values) for the child's k(p, p), k(p, q) and k(q, q), where p is a
  // point of the panel, and q lies one spread from it along the column of each of its gaps.
  template <class Body>
  void with_change(const double* panel, const Body& body) const {
    const Scratch moved(tag_ * kLanes), tape(tape_size_);
    std::copy_n(panel, (warp_.first + warp_.count) * kLanes, moved.data());
    double* to = moved.data() + warp_.first * kLanes;
    for (const Warp::Column& column : warp_.columns) {
      for (Index lane = 0; lane < kLanes; ++lane, ++to) {
        if (panel[column.feature * kLanes + lane] == kGap) *to += column.spread;
      }
    }
    child_->derive_features(moved.data());
    Pairs three;
    three.rows = 3, three.zipped = true;
    three.a[0] = three.b[0] = three.a[1] = panel;
    three.b[1] = three.a[2] = three.b[2] = moved.data();
    body(three, tape.data(), child_->evaluate(three, tape.data(), true));
  }

  Warp warp_;
  Index tag_, error_;  // features, which follow all of the child's
  Index tape_size_;    // enough for the child
};

}  // namespace

Warp::Warp(const Term& term, const std::vector<Direction>& raw, Index dimension,
           KernelLayout& layout)
    : point_size(dimension), first(layout.features), count(static_cast<Index>(raw.size())) {
  const Index first_mark = first + count;
  for (std::size_t j = 0; j < raw.size(); ++j) {
    const auto constant = [&](std::size_t i) {
      return term.constants.at(j * kConstantsOfColumn + i);
    };
    const auto mark = static_cast<Index>(constant(4));
    columns.push_back({raw[j].x, constant(0), constant(1), constant(2), constant(3),
                       mark < 0 ? -1 : first_mark + mark});
    count += mark < 0 ? 0 : 1;
  }
  layout.features += count;
}

std::vector<Direction> Warp::frame() const {
  std::vector<Direction> directions;
  directions.reserve(count);
  for (Index j = 0; j < count; ++j) directions.emplace_back(first + j);
  return directions;
}

NodePointer make_warp(Warp warp, NodePointer child, KernelLayout& layout) {
  return std::make_unique<Warped>(std::move(warp), std::move(child), layout);
}

}  // namespace gramian
