// The symmetric square root, with eigenvalues that rounding made negative set to zero.
#pragma once

#include <functional>
#include <utility>

#include "gramian/linalg/eigenpairs.hpp"

namespace gramian {

// Above this size a matrix of full rank takes its eigenpairs from `lapack_eigenpairs`.
constexpr Index kLargestSmallEigenproblem = 128;

struct RootOptions {
  double epsilon;  // of the type in which the matrix was held
  double rtol;     // eigenvalues down to -rtol max(scale, max|eigenvalue|) are clipped
  double scale;
  // Returns the eigenvalues and vectors of a matrix, in memory that may be overwritten and that
  // lasts until its next call. Only ever called on the thread that called sqrt_psd.
  std::function<std::pair<double*, Matrix>(ConstMatrix)> lapack_eigenpairs;
};

// root (n, n) = the root of k (n, n), which is checked. The layouts are as in read_symmetric.
void sqrt_psd(ConstMatrix k, const RootOptions& options, Eigenpairs& eigenpairs, Matrix root);

}  // namespace gramian
