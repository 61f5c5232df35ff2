#include "gramian/fitting/likelihood.hpp"

#include <cmath>

#include "gramian/gls/trend.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::fitting {
namespace {

// The curvature is estimated from at most this many targets.
constexpr Index kInformationTargets = 3;

class DenseLikelihood final : public Likelihood {
 public:
  DenseLikelihood(const DenseProblem& problem, const Vector& values)
      : restricted_(problem.restricted),
        targets_(problem.b.cols - problem.n_basis),
        noise_(values[problem.kernel->parameter_count()]),
        points_(problem.kernel->with_parameters(values.data()), problem.x),
        whitened_(problem.b.rows, problem.b.cols) {
    const Index n = points_.size();
    const Vector noise = Eigen::Map<const Vector>(problem.y_var, n).array() + noise_;
    factor_ = dense::factor(Cholesky(), points_, noise.data(), {problem.min_jitter});
    copy(problem.b, view_of(whitened_));
    factor_.solve(view_of(whitened_), Solve::kLower);
    constant = -static_cast<double>(targets_) * factor_.logdet() / 2;
    degrees = static_cast<double>(restricted_ ? n - problem.n_basis : n);
    if (problem.n_basis > 0) remove_trend(problem.n_basis);
    misfit = whitened_.leftCols(targets_).colwise().squaredNorm();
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
    const Index stride = ceil_div(targets_, kInformationTargets);
    for (Index j = 0; j < targets_; j += stride) add_information(&alpha(0, j), found.curvature);
    mirror_lower(view_of(found.curvature).transposed());
    found.curvature *= targets / static_cast<double>(2 * ceil_div(targets_, stride));
    return found;
  }

 private:
  ConstMatrix basis() const {
    const Index n = whitened_.rows();
    return {whitened_.data() + n * targets_, n, whitened_.cols() - targets_, 1, n};
  }

  void remove_trend(Index p) {
    const Index t = targets_, n = whitened_.rows();
    const Matrix all = view_of(whitened_).transposed();
    const Scratch storage(p * (2 * t + 2 * p + n) + t);
    const Matrix cross(storage.data(), t + p, p), coefficients(cross.at(t + p), p, t);
    const Matrix root(coefficients.at(p), p, p), orthonormal(root.at(p), p, n);
    double* lowered = orthonormal.at(p);  // the residuals give their own misfit, more accurately
    std::fill_n(lowered, t, 0.0);
    multiply(all, basis(), cross, Update::kSet);
    const double trend_logdet = estimate_trend(cross.middle_rows(t, p), cross.middle_rows(0, t),
                                               coefficients, root, lowered);
    if (restricted_) constant -= static_cast<double>(t) * trend_logdet / 2;
    multiply(coefficients.transposed(), basis().transposed(), all.middle_rows(0, t),
             Update::kSubtract);
    multiply(root.transposed(), basis().transposed(), orthonormal, Update::kSet);
    copy(orthonormal, all.middle_rows(t, p));
  }

  // Adds V^T P V to one triangle, where V = dK alpha, and P is K^-1 less the trend's share. Half of
  // it is the average information (Gilmour, Thompson and Cullis), which costs only O(n^2).
  void add_information(const double* alpha, Columns& total) const {
    Columns products(points_.size(), total.cols());
    const Matrix v = view_of(products);
    dense::derivative_products(factor_, points_, alpha, v);
    products.col(v.cols - 1) *= noise_;
    factor_.solve(v, Solve::kLower);
    const ConstMatrix h = basis();
    const Scratch storage(v.cols * h.cols);
    const Matrix along(storage.data(), v.cols, h.cols);
    multiply(v.transposed(), h, along, Update::kSet);
    multiply(along, h.transposed(), v.transposed(), Update::kSubtract);
    multiply(v.transposed(), v, view_of(total).transposed(), Update::kAdd, 0);
  }

  bool restricted_;
  Index targets_;
  double noise_;
  Points points_;
  Cholesky factor_;
  Columns whitened_;  // the residuals, and then an orthonormal basis of the trend
};

}  // namespace

LikelihoodPointer dense_likelihood(const DenseProblem& problem, const Vector& values) {
  try {
    return std::make_unique<DenseLikelihood>(problem, values);
  } catch (const NotPositiveDefinite&) {
    return nullptr;
  }
}

}  // namespace gramian::fitting
