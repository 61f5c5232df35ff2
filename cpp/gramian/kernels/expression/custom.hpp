// The leaf whose values come from a user's function. The function is asked for a large block of
// pairs at once, on the calling thread, and the leaf looks its answers up in tables.
#pragma once

#include <functional>

#include "gramian/kernels/maps/direction.hpp"
#include "gramian/linalg/views.hpp"
#include "gramian/runtime/function_ref.hpp"

namespace gramian {

// What will be asked of some pairs: their values alone, or derivatives too.
enum class Wanted { kValues, kByParameters, kByCoordinates };

// A question to a user's function. Its answer is a series of (x.rows, y.rows) matrices: the values,
// then the derivatives that are asked for, in the order of the members below.
struct CustomRequest {
  ConstMatrix x, y;  // the same view if the block lies on the diagonal
  bool diagonal;     // whether only k(x[i], x[i]) is wanted, as one row
  ConstMatrix parameters;
  bool by_parameters;  // a matrix for each transformed parameter
  bool by_y, by_x;     // a matrix for each column of the points
};

using CustomFunction = std::function<void(const CustomRequest&, FunctionRef<void(ConstMatrix)>)>;

// Where one Custom leaf's points, parameters and tables are.
struct CustomLeaf {
  explicit CustomLeaf(const LeafSpec& spec);

  Index width() const { return static_cast<Index>(columns.size()); }
  // Positions among the tables of Pairs.
  Index by_parameter(Index p) const { return values + 1 + p; }
  Index by_y(Index j) const { return by_parameter(parameters) + j; }
  Index by_x(Index j) const { return by_y(width()) + j; }

  std::vector<Direction> columns;
  Index first_parameter, parameters, values;
};

NodePointer make_custom(const CustomLeaf& leaf, KernelLayout& layout);

}  // namespace gramian
