#include "gramian/fitting/regression.hpp"

#include <cmath>

#include "gramian/linalg/product.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::fitting {
namespace {

// It works on whitened columns, L^-1 B, among which least squares is a projection.
class DenseRegression final : public Regression {
 public:
  DenseRegression(const DenseProblem& problem, const Vector& values)
      : restricted_(problem.restricted),
        targets_(problem.b.cols - problem.trends),
        noise_(values[values.size() - 1]),
        points_(problem.kernel->with_parameters(values.data()), problem.x),
        whitened_(problem.b.rows, problem.b.cols) {
    const Index n = points_.size();
    const Vector noise = Eigen::Map<const Vector>(problem.y_var, n).array() + noise_;
    factor_ = dense::factor(Cholesky(), points_, noise.data(), problem.jitter_floor);
    copy(problem.b, view_of(whitened_));
    factor_.solve(view_of(whitened_), Solve::kLower);
    logdet_ = factor_.logdet();
    for (Index j = 0; j < problem.trends; ++j) {
      auto column = whitened_.col(targets_ + j);
      for (int pass = 0; pass < 2; ++pass) remove_trend(column.data(), j);
      const double length = column.norm();
      column /= length;
      if (restricted_) logdet_ += 2 * std::log(length);
    }
    misfit.resize(targets_);
    for (Index j = 0; j < targets_; ++j) {
      remove_trend(whitened_.col(j).data(), problem.trends);
      misfit[j] = whitened_.col(j).squaredNorm();
    }
    degrees = static_cast<double>(restricted_ ? n - problem.trends : n);
  }

  double log_likelihood(const Vector& scales) const override {
    double total = 0;
    for (Index j = 0; j < targets_; ++j) {
      total += misfit[j] / scales[j] + degrees * std::log(2 * kPi * scales[j]) + logdet_;
    }
    return -total / 2;
  }

  Derivatives derivatives(const Vector& scales) const override {
    const auto targets = static_cast<double>(targets_);
    Columns alpha = whitened_.leftCols(restricted_ ? whitened_.cols() : targets_);
    for (Index j = 0; j < alpha.cols(); ++j) {
      alpha.col(j) *= std::sqrt(j < targets_ ? 1 / scales[j] : targets);
    }
    factor_.solve(view_of(alpha), Solve::kUpper);
    const Index count = points_.kernel().parameter_count() + 1;
    Derivatives found{Vector(count), Columns::Zero(count, count)};
    dense::gradient(factor_, points_, view_of(alpha), targets, found.gradient.data());
    found.gradient[count - 1] *= noise_;
    const Index stride = ceil_div(targets_, kInformants);
    for (Index j = 0; j < targets_; j += stride) add_information(&alpha(0, j), found.curvature);
    mirror_lower(view_of(found.curvature).transposed());
    found.curvature *= targets / static_cast<double>(2 * ceil_div(targets_, stride));
    return found;
  }

 private:
  // Leaves what is orthogonal to the first `count` columns of the trend, which are orthonormal.
  void remove_trend(double* data, Index count) const {
    Eigen::Map<Vector> column(data, whitened_.rows());
    for (Index j = targets_; j < targets_ + count; ++j) {
      column -= whitened_.col(j).dot(column) * whitened_.col(j);
    }
  }

  // Adds V^T P V to one triangle, where V = dK alpha, and P is K^-1 less the trend's share. Half of
  // it is the mean of the observed and the expected information, and it costs only O(n^2).
  void add_information(const double* alpha, Columns& total) const {
    Columns products(points_.size(), total.cols());
    const Matrix v = view_of(products);
    dense::derivative_products(factor_, points_, alpha, v);
    products.col(v.cols - 1) *= noise_;
    factor_.solve(v, Solve::kLower);
    for (Index j = 0; j < v.cols; ++j) remove_trend(v.at(0, j), whitened_.cols() - targets_);
    multiply(v.transposed(), v, view_of(total).transposed(), Update::kAdd, 0);
  }

  bool restricted_;
  Index targets_;
  double noise_, logdet_;
  Points points_;
  Cholesky factor_;
  Columns whitened_;  // the residuals, and then an orthonormal basis of the trend
};

}  // namespace

RegressionPointer regress_densely(const DenseProblem& problem, const Vector& values) {
  try {
    return std::make_unique<DenseRegression>(problem, values);
  } catch (const NotPositiveDefinite&) {
    return nullptr;
  }
}

}  // namespace gramian::fitting
