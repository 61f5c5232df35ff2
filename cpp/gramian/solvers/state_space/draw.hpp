// Draws from the prior, by simulating x[t] = A x[t - 1] + L z, with L L^T = Q and z standard
// normal.
#pragma once

#include "gramian/kernels/sde/state_form.hpp"

namespace gramian::state_space {

// out (n, count) = draws at ascending times (n,), given standard normal numbers
// (n, form.size(), count).
void draw(const StateForm& form, const double* times, const double* normals, Matrix out);

}  // namespace gramian::state_space
