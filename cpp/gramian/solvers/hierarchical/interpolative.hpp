// The interpolative decomposition A = A[:, skeleton] P (Cheng, Gimbutas, Martinsson and Rokhlin,
// 2005), by Householder QR with column pivoting.
#pragma once

#include <vector>

#include "gramian/linalg/views.hpp"
#include "gramian/runtime/memory.hpp"

namespace gramian::hierarchical {

// A packed matrix that owns its entries.
struct Packed {
  Buffer storage;
  Panels view{};

  Packed() = default;
  Packed(Index rows, Index cols)
      : storage(Panels::size(rows, cols)), view(Panels::packed(storage.data(), rows, cols)) {}
};

// The rows [0, to.rows) of one packed matrix, written over another.
void copy_panels(Panels from, Panels to);

// Leaves in the leading rows of a tall matrix a square one with the same inner products of columns.
void triangularise(Panels a);

struct Interpolative {
  std::vector<Index> skeleton;  // (r,) columns of A, in the order of pivoting
  Packed triangle;              // (r, columns) the R of A = Q R, in A's order of columns
  Packed interpolation;         // (r, columns) P
  double tolerance = 0;         // no column of A - A[:, skeleton] P is longer than this

  Index rank() const { return static_cast<Index>(skeleton.size()); }
};

// Overwrites a, whose padding must be zero. The tolerance is `relative` times the length of the
// longest column, or times one if that is more.
Interpolative decompose(Panels a, double relative);

// Writes the largest entry, in absolute value, of each row of rows - rows[:, skeleton] P.
void interpolation_errors(const Interpolative& id, Panels rows, double* out /* (rows.rows,) */);

}  // namespace gramian::hierarchical
