// Vecchia's (1988) approximation, in which each point depends on a few others: functions of one
// block.
#pragma once

#include "gramian/solvers/vecchia/conditionals.hpp"

namespace gramian::vecchia {

struct Whitening {
  double jitter;  // the lowest rung from the floor on which every set holds
  double logdet;  // the sum of the targets' log conditional variances
};

// out (sets, c): each target's row of `values` (points, c), less its conditional mean and over its
// conditional deviation.
Whitening whiten(const SetBlock& block, ConstMatrix values, double jitter_floor, Matrix out);

// out (parameters + 1,): the gradient of -(weight logdet + the sum of the whitened squares) / 2, by
// the logarithm of each parameter and then by the noise. Unless it has no rows, by_noise (sets,
// size) is each set's share of that by the noise of each of its members.
void gradient(const SetBlock& block, ConstMatrix values, double weight, double jitter, double* out,
              Matrix by_noise);

// out (parameters + 1, parameters + 1): the sum of the conditionals' information about the same
// parameters, for one column of values. It is Guinness's (2021) Fisher information with the
// expectations replaced by their observed values, so that it is quadratic in the values, as the
// average information is.
void information(const SetBlock& block, ConstMatrix values, double jitter, Matrix out);

// Predicts each target from its neighbours: means (sets, c) of `values`, variances (sets,) without
// noise, and weights (sets, neighbours) unless that has no rows. A set that does not hold at the
// floor takes more jitter alone, so that no prediction depends on what else was asked for.
void krige(const SetBlock& block, ConstMatrix values, double jitter_floor, Matrix means,
           double* variances, Matrix weights);

// out (sets, (c + 1) dimension): the derivatives by each target's coordinates of those c means, and
// then of minus the variance that its neighbours explain.
void input_gradients(const SetBlock& block, ConstMatrix values, double jitter_floor, Matrix out);

// Weighted sums over sets of points.
struct Combinations {
  const Points& points;
  NeighborSets sets;
  ConstMatrix weights;  // for each entry of the sets, none of which is kAbsent
};

// out (a's sets, b's sets): their covariance. Point j of b shares a noise of variance noise[j] with
// point same_point[j] of a, unless that is kAbsent.
void covariance(const Combinations& a, const Combinations& b, const Index* same_point,
                const double* noise, Matrix out);

// Forward substitution with the sparse factor: going through `order`, adds to each row of draws the
// weighted rows of its neighbours.
void propagate(const Index* order, Strided<const Index> neighbors, ConstMatrix weights,
               Matrix draws);

}  // namespace gramian::vecchia
