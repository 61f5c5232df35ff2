// The approximate evidence under a likelihood that is not Gaussian, with dense factors: an
// accelerator for the searches and chains of a fit.
#pragma once

#include <deque>

#include "gramian/fitting/likelihood.hpp"
#include "gramian/likelihoods/updates.hpp"

namespace gramian::fitting {

struct SiteTarget {
  likelihoods::Values y;
  likelihoods::Values mean;  // what is taken from the sites' values before each regression
  likelihoods::Sites start;
};

struct SiteProblem {
  likelihoods::Family family;
  // The function's, and then any of the noise's logarithm, with any parameters.
  std::vector<KernelPointer> kernels;
  Columns x;  // (n, d)
  likelihoods::Values y_var, exposure;
  Columns basis;           // (n, p): of the trend, which is integrated out
  double prior_precision;  // of each of its coefficients; zero is flat
  std::vector<SiteTarget> targets;
  likelihoods::Settling settling;  // without a rival
  bool is_precise;                 // whether sites settle fully, however low the evidence is
};

// Each evaluation starts from the sites of the nearest earlier one, so only one may run at a time.
class SiteEvidence {
 public:
  explicit SiteEvidence(SiteProblem problem) : problem_(std::move(problem)) {}

  Index size() const { return problem_.x.rows(); }
  Index value_count() const;
  // The values are the first kernel's parameters, the noise, any scalar of the likelihood, and then
  // the second kernel's parameters. Gives null where the sites do not settle.
  LikelihoodPointer at(const Vector& values);
  // Those of the first target, in the latest evaluation that gave a result.
  const likelihoods::Sites& latest_sites() const { return solutions_.back().sweeps[0].next; }

 private:
  // Where the sites of each target settled under some hyperparameters.
  struct Solution {
    Vector transformed;
    double noise, scalar;
    std::vector<likelihoods::Sweep> sweeps;
  };

  const Solution* nearest(const Vector& transformed) const;

  SiteProblem problem_;
  std::deque<Solution> solutions_;
  likelihoods::Values best_;  // each target's share of the highest evidence so far; may be empty
};

}  // namespace gramian::fitting
