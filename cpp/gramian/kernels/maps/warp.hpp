// The columns of a table as a kernel should see them: gaps filled, and long tails drawn in.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

struct Warp {
  struct Column {
    Index feature;         // that holds the raw value
    double fill;           // the raw value that a gap is given
    double spread;         // how far from it the true value may be, after the warp
    double origin, width;  // of width * asinh((x - origin) / width); an infinite width leaves x
    Index mark;            // the feature that is one at a gap, or negative if there is none
  };

  // The term has five constants for each column: fill, spread, origin, width, and the position of
  // its mark among the marks. Claims the features.
  Warp(const Term& term, const std::vector<Direction>& raw, Index dimension, KernelLayout& layout);

  // The features on which the child acts: one for each column, and then the marks.
  std::vector<Direction> frame() const;

  std::vector<Column> columns;
  Index point_size;    // the number of a point's coordinates
  Index first, count;  // of the frame's features
};

// At a point with gaps, the function is the child's at the filled point plus an independent error.
// The error's variance is that of the child's change over one spread along each gap's column.
NodePointer make_warp(Warp warp, NodePointer child, KernelLayout& layout);

}  // namespace gramian
