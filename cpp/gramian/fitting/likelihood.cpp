#include "gramian/fitting/likelihood.hpp"

#include <cmath>

#include "gramian/gls/trend.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::fitting {
namespace {

// The share of a precision that is only rounding, once the trend has its own.
constexpr double kUndetermined = 1e-13;

}  // namespace

DenseRegression::DenseRegression(std::shared_ptr<const Points> points, double noise,
                                 Cholesky factor, Columns b, Trend trend)
    : points_(std::move(points)),
      noise_(noise),
      factor_(std::move(factor)),
      whitened_(std::move(b)),
      trend_(trend),
      targets_(whitened_.cols() - trend.n_basis) {
  factor_.solve(view_of(whitened_), Solve::kLower);
  constant = -static_cast<double>(targets_) * factor_.logdet() / 2;
  const bool is_flat = trend.restricted && trend.prior_precision == 0;
  degrees = static_cast<double>(whitened_.rows() - (is_flat ? trend.n_basis : 0));
  misfit = Vector::Zero(targets_);
  if (trend.n_basis > 0) remove_trend();
  misfit += whitened_.leftCols(targets_).colwise().squaredNorm().transpose();
}

Derivatives DenseRegression::derivatives(const Vector& scales, bool with_curvature) const {
  const auto targets = static_cast<double>(targets_);
  Columns alpha = whitened_.leftCols(trend_.restricted ? whitened_.cols() : targets_);
  for (Index j = 0; j < alpha.cols(); ++j) {
    alpha.col(j) *= std::sqrt(j < targets_ ? 1 / scales[j] : targets);
  }
  factor_.solve(view_of(alpha), Solve::kUpper);
  const Index count = points_->kernel().parameter_count() + 1;
  Derivatives result{Vector(count), Columns::Zero(count, count)};
  dense::gradient(factor_, *points_, view_of(alpha), targets, result.gradient.data());
  result.gradient[count - 1] *= noise_;
  if (!with_curvature) return result;
  const Index stride = ceil_div(targets_, kInformationTargets);
  for (Index j = 0; j < targets_; j += stride) add_information(&alpha(0, j), result.curvature);
  mirror_lower(view_of(result.curvature).transposed());
  result.curvature *= targets / static_cast<double>(2 * ceil_div(targets_, stride));
  return result;
}

double DenseRegression::log_likelihood() const {
  return constant + log_density(targets_, misfit.data(), nullptr, degrees, 0);
}

void DenseRegression::leave_one_out(double* errors, double* variances) const {
  Columns solved = whitened_;
  factor_.solve(view_of(solved), Solve::kUpper);
  dense::inverse_diagonal(factor_, variances);
  for (Index i = 0; i < solved.rows(); ++i) {
    const double whole = variances[i], of_trend = solved.row(i).tail(trend_.n_basis).squaredNorm();
    variances[i] = 1 / std::max(whole - of_trend, kUndetermined * whole);
    errors[i] = solved(i, 0) * variances[i];
  }
}

ConstMatrix DenseRegression::basis() const {
  const Index n = whitened_.rows();
  return {whitened_.data() + n * targets_, n, trend_.n_basis, 1, n};
}

void DenseRegression::remove_trend() {
  const Index t = targets_, n = whitened_.rows(), p = trend_.n_basis;
  const Matrix all = view_of(whitened_).transposed();
  const Scratch storage(p * (2 * t + 2 * p + n) + t);
  const Matrix cross(storage.data(), t + p, p), coefficients(cross.at(t + p), p, t);
  const Matrix root(coefficients.at(p), p, p), orthonormal(root.at(p), p, n);
  double* lowered = orthonormal.at(p);  // the residuals give their own misfit, more accurately
  std::fill_n(lowered, t, 0.0);
  multiply(all, basis(), cross, Update::kSet);
  const double precision = trend_.prior_precision;
  for (Index k = 0; k < p; ++k) cross(t + k, k) += precision;
  double trend_logdet =
      estimate_trend(cross.middle_rows(t, p), cross.middle_rows(0, t), coefficients, root, lowered);
  for (Index k = 0; k < p && precision > 0; ++k) {
    trend_logdet -= std::log(precision);
    for (Index j = 0; j < t; ++j) misfit[j] += precision * coefficients(k, j) * coefficients(k, j);
  }
  if (trend_.restricted) constant -= static_cast<double>(t) * trend_logdet / 2;
  multiply(coefficients.transposed(), basis().transposed(), all.middle_rows(0, t),
           Update::kSubtract);
  multiply(root.transposed(), basis().transposed(), orthonormal, Update::kSet);
  copy(orthonormal, all.middle_rows(t, p));
}

// Adds V^T P V to one triangle, where V = dK alpha, and P is K^-1 less the trend's share. Half of
// it is the average information (Gilmour, Thompson and Cullis), which costs only O(n^2).
void DenseRegression::add_information(const double* alpha, Columns& total) const {
  Columns products(points_->size(), total.cols());
  const Matrix v = view_of(products);
  dense::derivative_products(factor_, *points_, alpha, v);
  products.col(v.cols - 1) *= noise_;
  factor_.solve(v, Solve::kLower);
  const ConstMatrix h = basis();
  const Scratch storage(v.cols * h.cols);
  const Matrix along(storage.data(), v.cols, h.cols);
  multiply(v.transposed(), h, along, Update::kSet);
  multiply(along, h.transposed(), v.transposed(), Update::kSubtract);
  multiply(v.transposed(), v, view_of(total).transposed(), Update::kAdd, 0);
}

LikelihoodPointer dense_likelihood(const DenseProblem& problem, const Vector& values) {
  const double common = values[problem.kernel->parameter_count()];
  const auto points =
      std::make_shared<const Points>(problem.kernel->with_parameters(values.data()), problem.x);
  const Vector noise = Eigen::Map<const Vector>(problem.y_var, points->size()).array() + common;
  Columns b(problem.b.rows, problem.b.cols);
  copy(problem.b, view_of(b));
  try {
    return std::make_unique<DenseRegression>(
        points, common, dense::factor(Cholesky(), *points, noise.data(), {problem.min_jitter}),
        std::move(b), Trend{problem.n_basis, problem.restricted, 0});
  } catch (const NotPositiveDefinite&) {
    return nullptr;
  }
}

}  // namespace gramian::fitting
