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
// conditional deviation. Unless it has no rows, `rows` (sets, size) takes the members' weights in
// that, which are a row u of the sparse root of the inverse.
Whitening whiten(const SetBlock& block, ConstMatrix values, double jitter_floor, Matrix out,
                 Matrix rows);

// A set's term changes by u^T dK v with its covariance K. Each is (sets, size), or has no rows.
struct SetAdjoints {
  Matrix u, v;
};

// out (parameters + 1,): the gradient of -(weight logdet + the sum of the whitened squares) / 2, by
// the logarithm of each parameter and then by the noise, with block.explained held fixed. Unless
// it has no rows, `further` (sets, size) is minus the derivative by u of a further term.
void gradient(const SetBlock& block, ConstMatrix values, ConstMatrix further, double weight,
              double jitter, double* out, SetAdjoints adjoints);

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

// The derivatives by each target's coordinates of its neighbours' weights (sets dimension, size),
// in which the target's own entry is zero, and of the variance that they explain (sets, dimension).
// If the block has an explained part, `weights` holds its derivatives at first.
void input_gradients(const SetBlock& block, double jitter_floor, Matrix weights, Matrix variances);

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
