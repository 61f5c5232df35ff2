#include "gramian/fitting/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "gramian/linalg/llt.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::fitting {
namespace {

// The best step and rate of acceptance for a normal density in one dimension (Gelman, Roberts and
// Gilks, 1996). In many dimensions the best rate is lower.
constexpr double kStepInDeviations = 2.4, kLineAcceptance = 0.44, kJointAcceptance = 0.25;
// Added to the curvature, so that a first step along a flat direction is of a few units.
constexpr double kLeastCurvature = 0.1;

// The normal approximation at the mode. If the scale is integrated out, it is that of x modulo the
// scale's direction.
class Laplace {
 public:
  Laplace(const Vector& mode, const Columns& curvature, const Vector& integrated)
      : mode_(mode), precision_(curvature), reciprocals_(mode.size()) {
    precision_.diagonal().array() += kLeastCurvature;
    root_ = precision_;
    if (llt(view_of(root_).transposed(), reciprocals_.data())) {  // rounding made it indefinite
      precision_ = curvature.diagonal().cwiseMax(kLeastCurvature).asDiagonal();
      root_ = precision_.cwiseSqrt();
      reciprocals_ = root_.diagonal().cwiseInverse();
    }
    const Vector along = precision_.lazyProduct(integrated);
    if (const double total = along.dot(integrated); total > 0) {
      precision_ -= along.lazyProduct(along.transpose()) / total;
    }
  }

  double curvature_along(const Vector& v) const { return v.dot(precision_.lazyProduct(v)); }
  double log_density(const Vector& x) const { return -curvature_along(x - mode_) / 2; }

  // The preconditioned Crank-Nicolson proposal (Cotter, Roberts, Stuart and White, 2013), which
  // leaves this density invariant. With a step of one it is an independent draw.
  Vector propose(const Vector& x, double step, Vector normals) const {
    const Index n = mode_.size();
    solve_upper({ConstMatrix(root_.data(), n, n), reciprocals_.data()}, normals.data());
    return mode_ + std::sqrt(1 - step * step) * (x - mode_) + step * normals;
  }

 private:
  Vector mode_;
  Columns precision_, root_;
  Vector reciprocals_;
};

struct Move {
  enum class Kind : std::uint8_t {
    kSingle,  // one argument
    kJoint,   // all of them
    kLevel,   // a group's lengths together with their level
    kSpread,  // a group's distances from their level, together with their spread
    kRedraw,  // some of a group's lengths, anew from their prior given its level and spread
  };
  Kind kind;
  Index index;  // of the argument or the group
  double step;  // a deviation; for the joint move and for redrawing, a share
  double tried = 0;

  // Robbins and Monro's recursion, whose adaptation dies away.
  void adapt(bool accepted) {
    const bool joint = kind == Kind::kJoint || kind == Kind::kRedraw;
    const double target = joint ? kJointAcceptance : kLineAcceptance;
    step *= std::exp(((accepted ? 1 : 0) - target) / std::sqrt(++tried));
    if (joint) step = std::min(step, 1.0);
  }
};

// Moves that are taken in turn.
struct Cycle {
  std::vector<Move> moves;
  std::size_t taken = 0;

  Move& next() { return moves[taken++ % moves.size()]; }
};

struct State {
  Vector x;
  std::vector<Shared> shared;  // of each group
  double log_density = 0;
};

class Chain {
 public:
  Chain(const Objective& objective, const Laplace& laplace, const Vector& mode,
        bool integrates_scale, std::uint64_t seed)
      : objective_(objective),
        prior_(objective.space.prior),
        laplace_(laplace),
        integrates_scale_(integrates_scale),
        random_(seed) {
    state_.x = mode;
    for (const auto& group : prior_.groups)
      state_.shared.push_back(prior_.best_shared(group, mode));
    evaluate(state_);
    list_moves();
  }

  const Vector& advance(Index evaluations, double single_share) {
    for (Index i = 0; i < evaluations; ++i) {
      checkpoint();
      singles_due_ += single_share;
      const bool single = singles_due_ >= 1 && !singles_.moves.empty();
      singles_due_ -= single ? 1 : 0;
      try_move((single ? singles_ : others_).next());
      for (std::size_t g = 0; g < state_.shared.size(); ++g) update_shared(g);
    }
    return state_.x;
  }

 private:
  void list_moves() {
    const Index n = state_.x.size();
    const auto step_along = [&](const Vector& v) {
      return kStepInDeviations / std::sqrt(std::max(laplace_.curvature_along(v), kLeastCurvature));
    };
    // Without the scale, two variances leave one ratio, and one leaves nothing.
    const Vector& scale = objective_.space.scale_direction;
    bool skips_variance = integrates_scale_ && (scale.array() != 0).count() <= 2;
    for (Index i = 0; i < n; ++i) {
      if (scale[i] != 0 && std::exchange(skips_variance, false)) continue;
      singles_.moves.push_back({Move::Kind::kSingle, i, step_along(Vector::Unit(n, i))});
    }
    singles_.taken = random_() % std::max<std::size_t>(singles_.moves.size(), 1);
    const double joint_step = std::min(kStepInDeviations / std::sqrt(static_cast<double>(n)), 1.0);
    others_.moves.push_back({Move::Kind::kJoint, 0, joint_step});
    for (Index g = 0; g < static_cast<Index>(prior_.groups.size()); ++g) {
      if (prior_.groups[g].size() < 2) continue;
      Vector together = Vector::Zero(n);
      for (const Index i : prior_.groups[g]) together[i] = 1;
      others_.moves.push_back({Move::Kind::kLevel, g, step_along(together)});
      others_.moves.push_back({Move::Kind::kSpread, g, joint_step});
      others_.moves.push_back({Move::Kind::kRedraw, g, joint_step / 2});
    }
    // Every length depends on the noise, so it must not wait for its turn among them.
    if (others_.moves.size() == 1) return;
    for (const Index i : prior_.noises) {
      others_.moves.push_back({Move::Kind::kSingle, i, step_along(Vector::Unit(n, i))});
    }
  }

  void evaluate(State& state) const {
    state.log_density = objective_.without_default_prior(state.x, integrates_scale_);
    state.log_density += prior_.of_ungrouped(state.x);
    for (std::size_t g = 0; g < state.shared.size(); ++g) {
      state.log_density += prior_.of_group(prior_.groups[g], state.x, state.shared[g]);
    }
  }

  // Returns the logarithm of the proposal's Hastings ratio, with its Jacobian.
  double propose(const Move& move, State& state) {
    Vector& x = state.x;
    if (move.kind == Move::Kind::kJoint) {
      Vector normals(x.size());
      for (double& each : normals) each = normal_(random_);
      x = laplace_.propose(x, move.step, std::move(normals));
      return laplace_.log_density(state_.x) - laplace_.log_density(x);
    }
    if (move.kind == Move::Kind::kRedraw) return redraw(move, state);
    const double change = move.step * normal_(random_);
    if (move.kind == Move::Kind::kSingle) {
      x[move.index] += change;
      return 0;
    }
    const std::vector<Index>& group = prior_.groups[move.index];
    Shared& shared = state.shared[move.index];
    if (move.kind == Move::Kind::kLevel) {
      shared.level += change;
      for (const Index i : group) x[i] += change;
      return 0;
    }
    shared.log_spread += change;
    const double growth = std::expm1(change);
    for (const Index i : group) x[i] += growth * (x[i] - prior_.centre[i] - shared.level);
    return change * static_cast<double>(group.size());
  }

  // Where the data say little about each of many lengths, this moves many of them far at once.
  double redraw(const Move& move, State& state) {
    const std::vector<Index>& group = prior_.groups[move.index];
    const Shared shared = state.shared[move.index];
    const double before = prior_.of_group(group, state.x, shared);
    const Index always = group[random_() % group.size()];
    std::bernoulli_distribution is_chosen(move.step);
    std::student_t_distribution<double> student(kStudentDegrees);
    for (const Index i : group) {
      if (i != always && !is_chosen(random_)) continue;
      state.x[i] = prior_.centre[i] + shared.level + std::exp(shared.log_spread) * student(random_);
    }
    return before - prior_.of_group(group, state.x, shared);
  }

  void try_move(Move& move) {
    State trial = state_;
    const double hastings = propose(move, trial);
    evaluate(trial);
    const bool accepted = accepts(trial.log_density - state_.log_density + hastings);
    if (accepted) state_ = std::move(trial);
    move.adapt(accepted);
  }

  // Given the lengths, their level and spread need no likelihood.
  void update_shared(std::size_t g) {
    const std::vector<Index>& group = prior_.groups[g];
    Shared& shared = state_.shared[g];
    const double step = kStepInDeviations / std::sqrt(static_cast<double>(group.size()));
    double now = prior_.of_group(group, state_.x, shared);
    const auto consider = [&](Shared trial) {
      const double then = prior_.of_group(group, state_.x, trial);
      if (!accepts(then - now)) return;
      state_.log_density += then - now;
      shared = trial, now = then;
    };
    consider(
        {shared.level + step * std::exp(shared.log_spread) * normal_(random_), shared.log_spread});
    consider({shared.level, shared.log_spread + step * normal_(random_)});
  }

  bool accepts(double log_ratio) { return exponential_(random_) > -log_ratio; }

  const Objective& objective_;
  const Prior& prior_;
  const Laplace& laplace_;
  bool integrates_scale_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  std::exponential_distribution<double> exponential_;
  State state_;
  Cycle singles_, others_;
  double singles_due_ = 0;
};

}  // namespace

Columns sample(const Objective& objective, const Vector& mode, const Columns& curvature,
               bool integrates_scale, const Schedule& schedule, std::uint64_t seed) {
  const Laplace laplace(mode, curvature,
                        objective.space.scale_direction * (integrates_scale ? 1.0 : 0.0));
  Columns draws(mode.size(), schedule.chains * schedule.draws);
  const Index evaluations = schedule.burn_in + schedule.draws * schedule.interval;
  const double flops =
      objective.concurrent_flops() * static_cast<double>(schedule.chains * evaluations);
  parallel_for(schedule.chains, flops, [&](Index c) {
    Chain chain(objective, laplace, mode, integrates_scale, seed + static_cast<std::uint64_t>(c));
    chain.advance(schedule.burn_in, schedule.single_share);
    for (Index j = 0; j < schedule.draws; ++j) {
      draws.col(c * schedule.draws + j) = chain.advance(schedule.interval, schedule.single_share);
    }
  });
  return draws;
}

}  // namespace gramian::fitting
