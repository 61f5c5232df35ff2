// The damped simple harmonic oscillator.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

// The parameters are the undamped period and the quality factor; there is one column.
NodePointer make_oscillator(const Recipe& recipe);

}  // namespace gramian
