// Sums, products and powers of kernels.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

NodePointer make_sum(std::vector<NodePointer> terms, KernelLayout& layout);
// Of no factors, the constant one.
NodePointer make_product(std::vector<NodePointer> factors, KernelLayout& layout);
NodePointer make_power(NodePointer base, Index exponent, KernelLayout& layout);

}  // namespace gramian
