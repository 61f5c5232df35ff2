// Covariances between the levels of one column, whose values only name them.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

// The entry of W W^T for two levels. The constants are the number of W's columns, and then the
// value that names each row. W is lower trapezoidal, and its rows in turn are the real parameters.
// Any other value is a new level, as `with_new_rows` in _kernels/categorical.py defines it.
NodePointer make_table(const LeafSpec& spec);

// One for a level with itself, and the same correlation for any two others. The parameter is that
// correlation's odds.
NodePointer make_exchangeable(const LeafSpec& spec);

}  // namespace gramian
