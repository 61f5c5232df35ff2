#include "gramian/fitting/site_likelihood.hpp"

#include <cmath>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::fitting {
namespace {

using likelihoods::Marginals;
using likelihoods::SiteRule;
using likelihoods::Sites;
using likelihoods::SiteUpdate;
using likelihoods::Sweep;
using likelihoods::Values;

constexpr Index kSitesKept = 30'000;  // of earlier evaluations

// A latent process under fixed hyperparameters. Its Gram matrix serves every sweep and target.
struct Process {
  Process(const Kernel& kernel, const double* parameters, const Columns& x)
      : points(
            std::make_shared<const Points>(kernel.with_parameters(parameters),
                                           ConstMatrix(x.data(), x.rows(), x.cols(), 1, x.rows()))),
        storage(x.rows() * padded_stride(x.rows())),
        gram(storage.data(), x.rows(), x.rows(), padded_stride(x.rows())) {
    gram_lower(*points, 0, gram);
  }

  std::shared_ptr<const Points> points;
  Buffer storage;
  Matrix gram;
};

// The latest sweep over one target's sites.
class TargetSweeps {
 public:
  const Sweep& sweep(const SiteProblem& problem, const SiteTarget& target,
                     const std::vector<Process>& processes, double nugget, const SiteRule& rule,
                     const Sites& sites) {
    const Index n = target.y.size(), size = sites.values.size();
    Marginals& marginals = latest.marginals;
    marginals = {sites.values, sites.precisions.inverse(), Values(size), Values(size)};
    regressions.clear();
    latest.log_evidence = 0;
    for (const Process& process : processes) {
      const Index first = n * static_cast<Index>(regressions.size());
      const Index p = first == 0 ? problem.basis.cols() : 0;
      Values noise = marginals.site_variances.segment(first, n);
      Columns b(n, 1 + p);
      b.col(0) = sites.values.segment(first, n);
      if (first == 0) {
        noise += problem.y_var + nugget;
        b.col(0) -= target.mean.matrix();
        b.rightCols(p) = problem.basis;
      }
      const DenseRegression& regression = regressions.emplace_back(
          process.points, first == 0 ? nugget : 0, dense::factor(process.gram, noise.data(), {}),
          std::move(b), Trend{p, true, problem.prior_precision});
      regression.leave_one_out(&marginals.errors[first], &marginals.error_variances[first]);
      latest.log_evidence += regression.log_likelihood();
    }
    update = rule.update(marginals);
    latest.next = std::move(update.sites);
    latest.log_evidence += update.correction;
    return latest;
  }

  Sweep latest;
  SiteUpdate update;
  std::vector<DenseRegression> regressions;  // one for each process
};

// The evidence is stationary in the sites, so its gradient is the Gaussian one at them.
struct SettledSites final : Likelihood {
  Derivatives derivatives(const Vector&) const override {
    Derivatives total{Vector::Zero(count), Columns::Zero(count, count)};
    const auto t = static_cast<Index>(targets.size()), stride = ceil_div(t, kInformationTargets);
    const double weight = static_cast<double>(t) / static_cast<double>(ceil_div(t, stride));
    for (Index j = 0; j < t; ++j) {
      const std::vector<DenseRegression>& regressions = targets[j].regressions;
      for (std::size_t k = 0; k < regressions.size(); ++k) {
        const Derivatives part = regressions[k].derivatives(Vector::Ones(1), j % stride == 0);
        // Only the first process has a noise, and the second's parameters come last.
        const Index size = part.gradient.size() - static_cast<Index>(k);
        const Index first = k == 0 ? 0 : count - size;
        total.gradient.segment(first, size) += part.gradient.head(size);
        total.curvature.block(first, first, size, size) +=
            weight * part.curvature.topLeftCorner(size, size);
      }
      const SiteUpdate& update = targets[j].update;
      total.gradient[noise] += update.by_noise.sum();
      total.curvature(noise, noise) += update.noise_information.sum();
      if (!has_scalar) continue;
      total.gradient[noise + 1] += update.by_scalar;
      total.curvature(noise + 1, noise + 1) += update.scalar_information;
    }
    return total;
  }

  Index count = 0, noise = 0;  // of the values, and the noise's position among them
  bool has_scalar = false;
  std::vector<TargetSweeps> targets;
};

}  // namespace

Index SiteEvidence::value_count() const {
  Index count = has_scalar(problem_.family) ? 2 : 1;
  for (const KernelPointer& kernel : problem_.kernels) count += kernel->parameter_count();
  return count;
}

const SiteEvidence::Solution* SiteEvidence::nearest(const Vector& transformed) const {
  const auto is_nearer = [&](const Solution& a, const Solution& b) {
    return (a.transformed - transformed).squaredNorm() <
           (b.transformed - transformed).squaredNorm();
  };
  const auto solution = std::min_element(solutions_.begin(), solutions_.end(), is_nearer);
  return solution == solutions_.end() ? nullptr : &*solution;
}

LikelihoodPointer SiteEvidence::at(const Vector& values) {
  const SiteProblem& problem = problem_;
  const Index n = problem.x.rows(), t = static_cast<Index>(problem.targets.size());
  auto result = std::make_unique<SettledSites>();
  result->count = values.size(), result->noise = problem.kernels[0]->parameter_count();
  result->has_scalar = has_scalar(problem.family);
  result->targets.resize(t);
  Solution solution{(values.array() > 0).select(values.array().log(), values),
                    values[result->noise], result->has_scalar ? values[result->noise + 1] : 0,
                    std::vector<Sweep>(t)};
  const Solution* near = nearest(solution.transformed);
  const bool is_variational = likelihoods::is_variational(problem.family);
  const double nugget = is_variational ? 0 : solution.noise;

  std::vector<Process> processes;
  for (const KernelPointer& kernel : problem.kernels) {
    const Index first = processes.empty() ? 0 : values.size() - kernel->parameter_count();
    processes.emplace_back(*kernel, values.data() + first, problem.x);
  }
  Values prior_variances(n), evidences(t);
  for (Index i = 0; i < n; ++i) prior_variances[i] = processes[0].gram(i, i);

  const auto settle_target = [&](Index j) {
    const SiteTarget& target = problem.targets[j];
    const auto rule =
        likelihoods::site_rule({problem.family, solution.scalar, target.y, problem.exposure,
                                Values::Constant(n, solution.noise), prior_variances, Values()});
    Sites start = near != nullptr ? near->sweeps[j].next : target.start;
    // The likelihood's own parameters act on the sites at once, which takes no factor.
    if (near != nullptr &&
        (near->scalar != solution.scalar || (is_variational && near->noise != solution.noise))) {
      start = rule->update(near->sweeps[j].marginals).sites;
    }
    likelihoods::Settling settling = problem.settling;
    if (!problem.is_precise && best_.size() > 0) settling.rival = best_[j];
    TargetSweeps& sweeps = result->targets[j];
    const auto sweep = [&](const Sites& sites) -> const Sweep& {
      return sweeps.sweep(problem, target, processes, nugget, *rule, sites);
    };
    evidences[j] = settle(sweep, start, n, settling).has_settled ? sweeps.latest.log_evidence : NAN;
    solution.sweeps[j] = std::move(sweeps.latest);
  };
  try {
    parallel_for(t, std::pow(n, 3) * static_cast<double>(t), settle_target);
  } catch (const NotPositiveDefinite&) {
    return nullptr;
  }
  if (!evidences.allFinite()) return nullptr;

  result->constant = evidences.sum();
  if (best_.size() == 0 || result->constant > best_.sum()) best_ = evidences;
  if (static_cast<Index>(solutions_.size()) > std::max<Index>(kSitesKept / (n * t), 2)) {
    solutions_.pop_front();
  }
  solutions_.push_back(std::move(solution));
  return result;
}

}  // namespace gramian::fitting
