// The choice of a cluster's skeleton, from sampled rows, checked on others.
#pragma once

#include <optional>

#include "gramian/solvers/hierarchical/outside.hpp"

namespace gramian::hierarchical {

// A decomposition that has reproduced a whole sample of rows that it was not built from, to a small
// multiple of `rounding`. There is none if that takes every column.
std::optional<Interpolative> find_skeleton(OutsideRows& outside, double expected_rank,
                                           double rounding);

}  // namespace gramian::hierarchical
