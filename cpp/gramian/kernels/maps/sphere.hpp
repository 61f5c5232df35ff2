// Longitudes and latitudes, in degrees, as points in space. The chord between two of them is a
// Euclidean distance, so any kernel that is valid in three dimensions stays valid (Yadrenko, 1983).
#pragma once

#include "gramian/kernels/expression/node.hpp"
#include "gramian/linalg/views.hpp"

namespace gramian {

struct Sphere {
  static constexpr Index kDimension = 3;

  Index longitude, latitude;  // features
  double radius;
  Index first;  // of the features that hold x, y and z

  // Writes those features for a panel. Throws std::invalid_argument for an impossible latitude.
  void embed(double* panel) const;
};

// `child` acts on the sphere's three features.
NodePointer make_sphere(Sphere sphere, NodePointer child, KernelLayout& layout);

// out (n, 3): the places of points (n, 2).
void embed_on_sphere(ConstMatrix points, double radius, Matrix out);

}  // namespace gramian
