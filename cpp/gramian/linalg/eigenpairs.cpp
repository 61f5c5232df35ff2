#include "gramian/linalg/eigenpairs.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "gramian/linalg/gram_schmidt.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr double kSmallestScaledVariance = 1e-4, kMaxScaling = 1e60;

// f = Q R, with q (n, r) in contiguous columns and R^T in the lower triangle of `rt`.
void thin_qr(ConstMatrix f, Matrix q, Matrix rt) {
  fill(rt, 0);
  copy(f, q);
  for (Index j = 0; j < f.cols; ++j) {
    checkpoint();
    double* column = q.at(0, j);
    const double norm = rt(j, j) = orthogonalise(q.middle_cols(0, j), column, rt.at(j));
    const double reciprocal = norm > 0 ? 1 / norm : 0;
    for (Index i = 0; i < f.rows; ++i) column[i] *= reciprocal;
  }
}

}  // namespace

struct Eigenpairs::Solver {
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> eigen;
  Eigen::MatrixXd q;
  Eigen::VectorXd diagonal, subdiagonal, householder, work;
  std::vector<Index> order;
};

Eigenpairs::Eigenpairs() : solver_(new Solver) {}
Eigenpairs::~Eigenpairs() = default;

// Small variables are resolved beside large ones if the diagonal descends, and if the matrix is
// scaled up until they are not small beside one, against which Eigen tests for convergence.
void Eigenpairs::of_symmetric(ConstMatrix a, double variance_ratio, double* values,
                              Matrix vectors) {
  const Index n = a.rows;
  if (n == 0) return;
  auto& [eigen, q, diagonal, subdiagonal, householder, work, order] = *solver_;
  order.resize(n);
  for (Index i = 0; i < n; ++i) order[i] = i;
  std::sort(order.begin(), order.end(),
            [&](Index i, Index j) { return a(i, i) != a(j, j) ? a(i, i) > a(j, j) : i < j; });
  q.setZero(n, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = j; i < n; ++i) {
      q(i, j) = a(std::max(order[i], order[j]), std::min(order[i], order[j]));
    }
  }
  const double largest = std::max(q.cwiseAbs().maxCoeff(), 1e-300);
  const double scaling = std::clamp(variance_ratio * kSmallestScaledVariance, 1.0, kMaxScaling);
  q = q / largest * scaling;
  diagonal.resize(n), work.resize(n), subdiagonal.resize(n - 1), householder.resize(n - 1);
  Eigen::internal::tridiagonalization_inplace(q, diagonal, subdiagonal, householder, work, true);
  eigen.computeFromTridiagonal(diagonal, subdiagonal);
  // Scaling up makes that test stricter, and now and then too strict to be met.
  if (eigen.info() != Eigen::Success && scaling > 1) return of_symmetric(a, 1, values, vectors);
  if (eigen.info() != Eigen::Success) throw std::runtime_error("the eigensolver did not converge");
  const Scratch storage(n * n);
  const Matrix sorted(storage.data(), n, n);
  multiply(ConstMatrix(q.data(), n, n, 1, n), {eigen.eigenvectors().data(), n, n, 1, n}, sorted,
           Update::kSet);
  for (Index i = 0; i < n; ++i) {
    values[i] = eigen.eigenvalues()[i] / scaling * largest;
    std::copy_n(sorted.at(i), n, vectors.at(order[i]));
  }
}

// With F = Q R, F F^T = Q (R R^T) Q^T.
void Eigenpairs::of_outer_product(ConstMatrix f, double variance_ratio, double* values,
                                  Matrix vectors) {
  const Index n = f.rows, r = f.cols;
  const Scratch tall(padded_stride(n) * r), small(3 * r * r);
  const Matrix q(tall.data(), n, r, 1, padded_stride(n));
  const Matrix rt(small.data(), r, r), reduced(rt.at(r), r, r),
      reduced_vectors(reduced.at(r), r, r);
  thin_qr(f, q, rt);
  multiply(rt.transposed(), rt, reduced, Update::kSet, 0);
  of_symmetric(reduced, variance_ratio, values, reduced_vectors);
  multiply(q, reduced_vectors, vectors, Update::kSet);
}

}  // namespace gramian
