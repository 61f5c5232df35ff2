#include "gramian/kernels/maps/ellipse.hpp"

namespace gramian {
namespace {

// The components of each pair's difference along a direction and across it, times two factors.
template <Gather How>
class Components {
 public:
  Components(const Pairs& pairs, const Direction& first, double along, double across)
      : pairs_(pairs),
        x_(first.x),
        y_(first.y),
        u_by_x_(first.cosine * along),
        u_by_y_(first.sine * along),
        v_by_x_(-first.sine * across),
        v_by_y_(first.cosine * across) {}

  GRAMIAN_INLINE void at(Index r, Index k, Vec& u, Vec& v) const {
    const Vec dx = pairs_.left<How>(r, x_, k) - pairs_.right<How>(r, x_, k);
    const Vec dy = pairs_.left<How>(r, y_, k) - pairs_.right<How>(r, y_, k);
    u = fma(dx, u_by_x_, dy * u_by_y_);
    v = fma(dx, v_by_x_, dy * v_by_y_);
  }

 private:
  const Pairs& pairs_;
  Index x_, y_;
  Vec u_by_x_, u_by_y_, v_by_x_, v_by_y_;
};

}  // namespace

Ellipse::Ellipse(Direction first, Axis along, Axis across, bool moderate)
    : first_(std::move(first)),
      along_(along),
      across_(across),
      prescale_(moderate ? 1 : std::max(along.scale, across.scale)) {}

void Ellipse::squared_distances(const Pairs& pairs, double limit, double* out) const {
  pairs.with_gather([&](auto how) {
    const Components<how> components(pairs, first_, along_.scale, across_.scale);
    const Vec most = limit;
    for (Index r = 0, rows = pairs.rows; r < rows; ++r) {
      Vec r2[kVectors];
      GRAMIAN_UNROLL
      for (Index k = 0; k < kVectors; ++k) {
        Vec u, v;
        components.at(r, k, u, v);
        r2[k] = fma(u, u, v * v);
      }
      // Two terms that overflow may have opposite signs, and leave NaN.
      GRAMIAN_UNROLL
      for (Index k = 0; k < kVectors; ++k) {
        select(r2[k] < most, r2[k], most).store(out + r * kLanes + k * kWidth);
      }
    }
  });
}

// The parameters need the weighted sums of u u, v v and u v; the coordinates, those of u and v.
template <Gather How, bool ByParameter>
void Ellipse::pull_back(const Pairs& pairs, const double* weights, Sensitivity sums) const {
  const Components<How> components(pairs, first_, prescale_, prescale_);
  Vec of_u[kVectors], of_v[kVectors], of_both[kVectors];
  GRAMIAN_UNROLL
  for (Index k = 0; k < kVectors; ++k) of_u[k] = of_v[k] = of_both[k] = 0.0;
  for (Index r = 0; r < pairs.rows; ++r) {
    GRAMIAN_UNROLL
    for (Index k = 0; k < kVectors; ++k) {
      const Vec weight = Vec::load(weights + r * kLanes + k * kWidth);
      Vec u, v;
      components.at(r, k, u, v);
      of_u[k] = fma(ByParameter ? weight * u : weight, u, of_u[k]);
      of_v[k] = fma(ByParameter ? weight * v : weight, v, of_v[k]);
      if constexpr (ByParameter) of_both[k] = fma(weight * u, v, of_both[k]);
    }
  }
  const double along = along_.scale / prescale_, across = across_.scale / prescale_;
  const double by_u = -2 * along * (ByParameter ? along : along_.scale);
  const double by_v = -2 * across * (ByParameter ? across : across_.scale);
  GRAMIAN_UNROLL
  for (Index k = 0; k < kVectors; ++k) {
    const Vec u = of_u[k] * by_u, v = of_v[k] * by_v;
    const auto add = [k](Vec sum, double* to, Index row) {
      if (row >= 0) sum.add_to(to + row * kLanes + k * kWidth);
    };
    if constexpr (ByParameter) {
      add(u, sums.by_parameter, along_.parameter);
      add(v, sums.by_parameter, across_.parameter);
    } else {
      add(first_.across(v, u), sums.by_coordinate, first_.x);
      add(first_.along(v, u), sums.by_coordinate, first_.y);
    }
  }
  if constexpr (ByParameter) {
    first_.add_by_angle(
        1, by_v - by_u, [&](Index, Index k) { return of_both[k]; },
        [](Index, Index) { return Vec(1.0); }, sums);
  }
}

void Ellipse::reverse(const Pairs& pairs, const double* weights, Sensitivity sums) const {
  pairs.with_gather([&](auto how) {
    if (sums.by_parameter != nullptr) pull_back<how, true>(pairs, weights, sums);
    if (sums.by_coordinate != nullptr) pull_back<how, false>(pairs, weights, sums);
  });
}

}  // namespace gramian
