// Sums, products and powers of kernels.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

NodePointer make_sum(std::vector<NodePointer> terms, Layout& layout);
// Of no factors, the constant one.
NodePointer make_product(std::vector<NodePointer> factors, Layout& layout);
NodePointer make_power(NodePointer base, Index exponent, Layout& layout);

}  // namespace gramian
