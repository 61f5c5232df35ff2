#include "gramian/fitting/multistart.hpp"

#include "gramian/runtime/parallel.hpp"

namespace gramian::fitting {
namespace {

// Up to this many points, threads do better with a start each than by sharing each evaluation.
constexpr Index kFewPoints = 400;
constexpr double kEvaluationsInASearch = 100;  // roughly, counting a gradient as several

void for_each(const Objective& objective, Index count, double evaluations,
              FunctionRef<void(Index)> task) {
  const double flops = objective.concurrent_flops();
  parallel_for(count, flops * evaluations * static_cast<double>(count), task);
}

Optimum maximize_one(const Objective& objective, const Start& start, Stopping stopping) {
  const Vector centre = start.candidates.col(0);
  const auto function = [&](const Vector& x) { return objective.profiled(x, centre); };
  IteratePointer best = function(centre);
  for (Index j = 1; j < start.candidates.cols(); ++j) {
    IteratePointer other = function(start.candidates.col(j));
    if (other->value > best->value) best = std::move(other);
  }
  const BoxProblem problem{function, objective.space.low, objective.space.high, stopping};
  return maximize(problem, std::move(best), start.curvature);
}

}  // namespace

double concurrent_flops(const DenseProblem& problem) {
  if (problem.x.rows > kFewPoints || !problem.kernel->functions().empty()) return 0;
  const auto n = static_cast<double>(problem.x.rows);
  return (problem.kernel->cost() + n) * n * n;
}

Vector profile_each(const Objective& objective, Columns& x) {
  Vector values(x.cols());
  for_each(objective, x.cols(), 1, [&](Index j) {
    const IteratePointer found = objective.profiled(x.col(j), {});
    x.col(j) = found->x, values[j] = found->value;
  });
  return values;
}

std::vector<Optimum> maximize_each(const Objective& objective, const std::vector<Start>& starts,
                                   Stopping stopping) {
  std::vector<Optimum> optima(starts.size());
  for_each(objective, static_cast<Index>(starts.size()), kEvaluationsInASearch,
           [&](Index j) { optima[j] = maximize_one(objective, starts[j], stopping); });
  return optima;
}

}  // namespace gramian::fitting
