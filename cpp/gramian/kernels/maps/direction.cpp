#include "gramian/kernels/maps/direction.hpp"

#include "gramian/kernels/formulas/circle.hpp"

namespace gramian {
namespace {

// The remainder of a b, in which the product is exact.
double product_modulo(double a, double b, double period) {
  const double rounded = a * b;
  return std::fmod(rounded, period) + std::fma(a, b, -rounded);
}

}  // namespace

std::vector<Direction> Direction::rotated(const Direction& first, const Direction& second,
                                          double degrees, Index parameter) {
  Direction turned = first;
  bool anticlockwise = true;
  if (first.is_rotated()) {
    anticlockwise = first.cosine * second.sine > first.sine * second.cosine;
  } else {
    turned.y = second.x;
  }
  const double radians = (anticlockwise ? kPi : -kPi) / 180;
  const double angle = std::fmod(degrees, 360) * radians, c = std::cos(angle), s = std::sin(angle);
  turned.cosine = first.cosine * c - first.sine * s;
  turned.sine = first.sine * c + first.cosine * s;
  turned.angles_.push_back({parameter, radians});
  Direction other = turned;
  other.cosine = anticlockwise ? -turned.sine : turned.sine;
  other.sine = anticlockwise ? turned.cosine : -turned.cosine;
  return {turned, other};
}

void Direction::embed_on_circle(const double* panel, double period, double* out) const {
  if (!is_rotated()) return gramian::embed_on_circle(panel + x * kLanes, period, out);
  double reduced[kLanes];
  for (Index lane = 0; lane < kLanes; ++lane) {
    reduced[lane] = product_modulo(cosine, panel[x * kLanes + lane], period) +
                    product_modulo(sine, panel[y * kLanes + lane], period);
  }
  gramian::embed_on_circle(reduced, period, out);
}

}  // namespace gramian
