// The kernels that expressions are built from.
#pragma once

#include "gramian/kernels/node.hpp"

namespace gramian {

NodePointer make_leaf(const Recipe& recipe);

}  // namespace gramian
