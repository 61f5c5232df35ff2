#include "gramian/kernels/maps/sphere.hpp"

#include <cstdio>
#include <stdexcept>

#include "gramian/kernels/formulas/circle.hpp"

namespace gramian {
namespace {

// A grid's last latitude may pass the pole by its rounding.
constexpr double kMaxLatitude = 90 + 1e-9;

struct Trigonometry {
  Vec cosine, sine;

  // Whole turns are removed exactly, so each meridian is the same under all its longitudes.
  explicit Trigonometry(const double* degrees) {
    const Vec given = Vec::load(degrees);
    sincos_turns(fnma(floor(given / 360.0 + 0.5), 360.0, given) / 360.0, cosine, sine);
  }
};

void refuse_latitude(double latitude) {
  char text[32];
  (void)std::snprintf(text, sizeof text, "%.12g", latitude);
  throw std::invalid_argument(
      std::string("Sphere needs latitudes between -90 and 90 degrees, not ") + text +
      ". Its columns are longitude first and latitude second: if yours are in the other order, "
      "name them in this one with dims=");
}

class OnSphere final : public Node {
 public:
  OnSphere(Sphere sphere, NodePointer child, KernelLayout& layout)
      : Node(layout),
        sphere_(sphere),
        child_(std::move(child)),
        weights_slot_(layout.claim_slot()),
        by_feature_(layout.tape) {
    layout.tape += (sphere.first + Sphere::kDimension) * kLanes;
  }

  void derive_features(double* panel) const override {
    sphere_.embed(panel);
    child_->derive_features(panel);
  }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    if (!keep && amplitude_ == 1) return child_->forward(pairs, tape, false, values);
    scale(child_->evaluate(pairs, tape, keep), pairs.rows, values);
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    if (amplitude_ != 1) {
      scale(weights, pairs.rows, tape + weights_slot_);
      weights = tape + weights_slot_;
    }
    if (sums.by_coordinate == nullptr) return child_->pull_back(pairs, tape, weights, sums);
    double* by_place = tape + by_feature_ + sphere_.first * kLanes;
    std::fill_n(by_place, Sphere::kDimension * kLanes, 0.0);
    child_->pull_back(pairs, tape, weights, {sums.by_parameter, tape + by_feature_});
    add_by_degrees(pairs.b[0], by_place, sums.by_coordinate);
  }

 private:
  void scale(const double* from, Index rows, double* to) const {
    const Vec amplitude = amplitude_;
    for_vectors(rows, [&](Index k) { (Vec::load(from + k) * amplitude).store(to + k); });
  }

  // The chain rule, from the derivatives by x, y and z of a panel's points.
  void add_by_degrees(const double* panel, const double* by_place, double* by_coordinate) const {
    const double arc = sphere_.radius * (kPi / 180);
    for (Index lane = 0; lane < kLanes; lane += kWidth) {
      const Index east = sphere_.longitude * kLanes + lane,
                  north = sphere_.latitude * kLanes + lane;
      const Trigonometry longitude(panel + east), latitude(panel + north);
      const auto by = [&](Index axis) { return Vec::load(by_place + axis * kLanes + lane) * arc; };
      const Vec outward = by(0) * longitude.cosine + by(1) * longitude.sine;
      const Vec eastward = by(1) * longitude.cosine - by(0) * longitude.sine;
      (eastward * latitude.cosine).add_to(by_coordinate + east);
      (by(2) * latitude.cosine - outward * latitude.sine).add_to(by_coordinate + north);
    }
  }

  Sphere sphere_;
  NodePointer child_;
  Index weights_slot_, by_feature_;
};

}  // namespace

void Sphere::embed(double* panel) const {
  const double* latitudes = panel + latitude * kLanes;
  for (Index lane = 0; lane < kLanes; ++lane) {
    if (std::abs(latitudes[lane]) > kMaxLatitude) refuse_latitude(latitudes[lane]);
  }
  for (Index lane = 0; lane < kLanes; lane += kWidth) {
    const Trigonometry east(panel + longitude * kLanes + lane), north(latitudes + lane);
    // Each pole is one point, whatever its longitude.
    const Vec ring = select(abs(Vec::load(latitudes + lane)) < 90.0, north.cosine * radius, 0.0);
    double* place = panel + first * kLanes + lane;
    (ring * east.cosine).store(place);
    (ring * east.sine).store(place + kLanes);
    (north.sine * radius).store(place + 2 * kLanes);
  }
}

NodePointer make_sphere(Sphere sphere, NodePointer child, KernelLayout& layout) {
  return std::make_unique<OnSphere>(sphere, std::move(child), layout);
}

void embed_on_sphere(ConstMatrix points, double radius, Matrix out) {
  const Sphere sphere{0, 1, radius, 2};
  double storage[(2 + Sphere::kDimension) * kLanes] = {};
  const Matrix panel(storage, kLanes, 2 + Sphere::kDimension, 1, kLanes);
  for (Index i = 0; i < points.rows; i += kLanes) {
    const Index count = std::min(kLanes, points.rows - i);
    copy(points.middle_rows(i, count), panel.block(0, 0, count, 2));
    sphere.embed(storage);
    copy(panel.block(0, 2, count, Sphere::kDimension), out.middle_rows(i, count));
  }
}

}  // namespace gramian
