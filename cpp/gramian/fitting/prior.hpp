// The default prior of a fit, as a density of the search's argument x, up to a constant.
#pragma once

#include <vector>

#include "gramian/fitting/optimizer.hpp"

namespace gramian::fitting {

constexpr double kStudentDegrees = 3;

// What a group of log lengths have in common: each is its centre + level + spread * t, where t has
// Student's distribution with three degrees of freedom. So columns share a length until the data
// part them, and one that is inert may leave the others far behind.
struct Shared {
  double level = 0;
  double log_spread = 0;
};

// A summand of the kernel, whose log variance is (x[index] - centre[index]) / power.
struct Amplitude {
  Index index;
  double power;
};

struct PriorConstants {
  double level_deviation;  // of a normal about zero
  double spread_scale;     // of a half-normal; also the spread that a search assumes
  // The ratio of the noise's deviation to the kernel's is half-Cauchy of this scale, mixed with a
  // density that is flat in its logarithm below that scale, and of this relative height.
  double noise_scale, exact_height;
  double concentration;    // of the Dirichlet distribution of the summands' shares
  double scale_precision;  // of a normal about zero for the kernel's log variance
};

// The members that are empty add nothing.
struct Prior {
  Vector centre;
  Columns precision;                       // of a normal about the centre; zero is flat
  std::vector<std::vector<Index>> groups;  // of lengths
  std::vector<Amplitude> amplitudes;
  std::vector<Index> noises;
  PriorConstants constants{};

  // For a search: with each group's level at its best, and its spread held, since the joint
  // density grows without bound as a spread vanishes.
  double profiled(const Vector& x) const;
  void add_derivatives(const Vector& x, Derivatives& total) const;
  Shared best_shared(const std::vector<Index>& group, const Vector& x) const;

  // For a sampler, the joint density is the sum of these, the latter over the groups.
  double of_ungrouped(const Vector& x) const;
  double of_group(const std::vector<Index>& group, const Vector& x, Shared shared) const;
};

}  // namespace gramian::fitting
