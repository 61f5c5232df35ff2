// Symmetric eigenproblems, by Eigen's Householder tridiagonalisation and implicit QR iteration.
#pragma once

#include <memory>

#include "gramian/linalg/views.hpp"

namespace gramian {

// Keeps its workspace from one problem to the next.
class Eigenpairs {
 public:
  Eigenpairs();
  ~Eigenpairs();

  // Reads the lower triangle of a (n, n), and writes the eigenvalues (n,) and, as the columns of
  // `vectors` (n, n), their eigenvectors. `variance_ratio` is the ratio of the largest variable's
  // variance to the smallest's.
  void of_symmetric(ConstMatrix a, double variance_ratio, double* values, Matrix vectors);

  // The r eigenpairs of F F^T that f (n, r) can make non-zero: values (r,), vectors (n, r).
  void of_outer_product(ConstMatrix f, double variance_ratio, double* values, Matrix vectors);

 private:
  struct Solver;
  std::unique_ptr<Solver> solver_;
};

}  // namespace gramian
