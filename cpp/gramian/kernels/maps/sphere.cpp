#include "gramian/kernels/maps/sphere.hpp"

#include <cstdio>
#include <stdexcept>

#include "gramian/kernels/formulas/circle.hpp"
#include "gramian/kernels/maps/mapped.hpp"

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

class OnSphere final : public Mapped {
 public:
  OnSphere(Sphere sphere, NodePointer child, KernelLayout& layout)
      : Mapped(std::move(child), sphere.first, Sphere::kDimension, layout), sphere_(sphere) {}

 private:
  void embed(double* panel) const override { sphere_.embed(panel); }

  void add_by_coordinates(const double* panel, const double* by_place,
                          double* by_coordinate) const override {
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
