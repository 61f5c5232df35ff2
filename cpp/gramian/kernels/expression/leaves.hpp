// The kernels that expressions are built from.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

NodePointer make_leaf(const LeafSpec& spec);

}  // namespace gramian
