// The stochastically driven, damped simple harmonic oscillator (Foreman-Mackey et al., 2017).
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

// The parameters are the undamped period and the quality factor; there is one column.
NodePointer make_oscillator(const LeafSpec& spec);

}  // namespace gramian
