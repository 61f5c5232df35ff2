// A parallel scan over chunks (Sarkka and Garcia-Fernandez 2021), whose elements come from the
// augmented Kalman filter (de Jong 1991). Each chunk is first filtered as if its initial state x
// were zero. Everything is linear in x, so the response to the d unit vectors says what x would
// change: the chunk's last mean by Phi x, and its sum of squares by x^T J x - 2 eta^T x. A short
// serial pass then combines the chunks, exactly.
//
// Without noise J has no bound, and its rounding would swamp the answer. The chunks then run
// sequentially, each from the true end of the one before. But most filters soon forget their
// initial state, and a burn-in over a chunk's last steps then gives that end. Only the other chunks
// wait for the sequential pass.
#include "gramian/solvers/state_space/scan.hpp"

#include <atomic>

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/group.hpp"
#include "gramian/solvers/state_space/small.hpp"

namespace gramian::state_space {
namespace {

// A chunk has forgotten its initial state once the norm of Phi is below this. The limit is lower
// for a burn-in, since without noise the terms that Phi multiplies can be larger.
constexpr double kForgotten = 1e-25, kForgottenInBurnIn = 1e-35;
constexpr Index kShortestBurnIn = 40;  // steps

// The initial states of a group's chunks.
enum class Start {
  kZero,
  kPrior,       // the prior for the line's first chunk, and zero for the others
  kKnown,       // all are in the boundaries
  kSequential,  // one is in the boundaries, and each of the others follows from its neighbour
};

// Runs one recursion over a group, from `first` to `last`, and stores where each chunk ends unless
// that is known. In a sequential pass, each round makes the start of one more chunk known.
void run_recursion(Start how, ConstMatrix start, Vec* first, FunctionRef<void()> run,
                   const Vec* last, Matrix end) {
  for (Index round = 0; round < (how == Start::kSequential ? kWidth : 1); ++round) {
    if (how == Start::kZero) {
      std::fill_n(doubles(first), end.rows * end.cols * kWidth, 0.0);
    } else {
      load(start, first);
    }
    run();
    if (how != Start::kKnown) store(last, end);
  }
}

class Scanner {
 public:
  Scanner(const Chain& chain, ConstMatrix b, Index n_basis, Scan& out)
      : chain_(chain),
        b_(b),
        d_(chain.d),
        c_(b.cols),
        p_(n_basis),
        sequential_(chain.near_noiseless()),
        out_(out),
        boundaries_(out.boundaries),
        phis_(chain.chunks() * d_ * d_),
        totals_(chain.groups) {}

  void run() {
    if (sequential_) {
      out_.forgetful = sequential_pass(
          true, [&](Index index) { return burn_in_forwards(index); },
          [&](Index index, Start how) { forward(index, how); });
    } else {
      for_all([&](Index index) { forward(index, index == 0 ? Start::kPrior : Start::kZero); });
    }
    for (const GroupTotals& totals : totals_) {
      out_.breakdown = totals.breakdown;
      if (out_.breakdown) return;
    }
    for (const GroupTotals& totals : totals_) {
      out_.logdet += totals.logdet;
      out_.safe_pivots = out_.safe_pivots && totals.safe_pivots;
      for (Index j = 0; j < c_; ++j) out_.quad_diag[j] += totals.products[j];
      for (Index k = 0; k < c_ * p_; ++k) out_.quad_basis[k] += totals.products[c_ + k];
    }
    out_.logdet += 2 * static_cast<double>(chain_.n) * std::log(chain_.unit);
    if (sequential_) return;
    combine_forwards();
    combine_backwards();
  }

  double smooth_sequentially() {
    sequential_pass(
        false, [&](Index index) { return backward(index, Start::kZero); },
        [&](Index index, Start how) { backward(index, how); });
    double inverse_trace = 0;
    for (const GroupTotals& totals : totals_) inverse_trace += totals.inverse_trace;
    return inverse_trace;
  }

 private:
  struct GroupTotals {
    Breakdown breakdown;
    double logdet = 0, inverse_trace = 0;
    bool safe_pivots = true;
    std::vector<double> products;  // the squares, and then the cross products
  };

  Matrix phi_of(Index chunk) const { return {phis_.data() + chunk * d_ * d_, d_, d_}; }

  void for_all(FunctionRef<void(Index)> body) const {
    parallel_for(chain_.groups, chain_.flops(chain_.n, c_), body);
  }

  // Runs the filter over a group. Unless the chain is near-noiseless, it leaves each chunk's Phi in
  // `phi_of`, and its J and eta in the places of N and r.
  void forward(Index index, Start how) {
    Group g(chain_, index);
    GroupTotals& totals = totals_[index];
    const Index length = g.length, boundary = g.boundary;
    run_recursion(
        how, boundaries_.covariance(boundary), g.covariances[-1], [&] { g.filter(false); },
        g.covariances[length - 1], boundaries_.covariance(boundary + 1));
    totals.breakdown = g.log_determinant(totals.logdet);
    if (totals.breakdown) return;
    if (sequential_) totals.safe_pivots = g.has_safe_pivots();

    const Vecs responses(d_ * length), innovations((p_ + 1) * length), y(length), eta(d_);
    const Index response_steps = sequential_ ? 0 : initial_state_response(g, responses.data());
    totals.products.resize(c_ * (1 + p_));
    // The basis columns keep their innovations, and the others share the first place in turn.
    const auto innovations_of = [&](Index j) {
      return innovations.data() + std::max<Index>(j - (c_ - p_) + 1, 0) * length;
    };
    const auto multiply_with_basis = [&](Index j) {
      for (Index k = 0; k < p_; ++k) {
        const Vec sums = g.weighted_dot(innovations_of(j), innovations_of(c_ - p_ + k), length);
        totals.products[c_ + j * p_ + k] = sums.sum();
      }
    };
    for (Index j = c_ - 1; j >= 0; --j) {
      Vec* e = innovations_of(j);
      g.read(b_, j, y.data());
      run_recursion(
          how, boundaries_.means(boundary).middle_cols(j, 1), g.means[-1],
          [&] { g.filter_means(y.data(), e); }, g.means[length - 1],
          boundaries_.means(boundary + 1).middle_cols(j, 1));
      totals.products[j] = g.weighted_dot(e, e, length).sum();
      if (j < c_ - p_) multiply_with_basis(j);
      if (sequential_) continue;
      for (Index i = 0; i < d_; ++i)
        eta[i] = -g.weighted_dot(&responses[i * length], e, response_steps);
      store(eta.data(), boundaries_.adjoints(boundary).middle_cols(j, 1));
    }
    for (Index j = c_ - p_; j < c_; ++j) multiply_with_basis(j);
  }

  // Writes the innovations (d, length) that each unit vector at the boundary would cause, and
  // stores Phi and J. Returns the number of steps that they last for.
  Index initial_state_response(Group& g, Vec* responses) {
    const Index length = g.length;
    const Vecs j_matrix(d_ * d_), phi(d_ * d_);
    const Index response_steps = g.initial_state_response(kForgotten, responses, phi.data());
    store(phi.data(), phi_of(g.boundary));
    for (Index i = 0; i < d_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        j_matrix[i * d_ + j] = j_matrix[j * d_ + i] =
            g.weighted_dot(responses + i * length, responses + j * length, response_steps);
      }
    }
    store(j_matrix.data(), boundaries_.adjoint_variance(g.boundary));
    return response_steps;
  }

  // Runs every group once its start is known, in this direction. burn_in(index) finds a group's
  // boundaries from a few steps, and says whether those were enough. Returns its answers.
  std::vector<char> sequential_pass(bool forwards, FunctionRef<bool(Index)> burn_in,
                                    FunctionRef<void(Index, Start)> pass) {
    const Index groups = chain_.groups;
    // By index + 1, since the state beyond each end of the line is known too.
    std::vector<char> is_settled(groups + 2, 1);
    for_all([&](Index index) {
      is_settled[index + 1] = out_.burn_in >= kShortestBurnIn && burn_in(index) ? 1 : 0;
    });
    std::atomic<bool> broken{false};
    const auto run_if = [&](Index index, Start how) {
      const bool known =
          is_settled[index + 1] != 0 && is_settled[forwards ? index : index + 2] != 0;
      if (broken || known != (how == Start::kKnown)) return;
      checkpoint();
      pass(index, how);
      if (totals_[index].breakdown) broken = true;
    };
    for_all([&](Index index) { run_if(index, Start::kKnown); });
    for (Index k = 0; k < groups; ++k) run_if(forwards ? k : groups - 1 - k, Start::kSequential);
    return {is_settled.begin() + 1, is_settled.end() - 1};
  }

  // Whether the state after a filtered group's steps no longer depends on the state before them.
  bool forgets(const Group& g) const {
    const Vecs responses(d_ * g.length), phi(d_ * d_);
    return g.initial_state_response(kForgottenInBurnIn, responses.data(), phi.data()) < g.length;
  }

  // Stores the state after each of a group's chunks, if their last steps are enough to give it.
  bool burn_in_forwards(Index index) {
    Group g(chain_, index, chain_.length - out_.burn_in, out_.burn_in);
    for (Index k = 0; k < d_ * d_; ++k) g.covariances[-1][k] = k % (d_ + 1) == 0 ? 1.0 : 0.0;
    g.filter(false);
    if (!forgets(g)) return false;
    store(g.covariances[out_.burn_in - 1], boundaries_.covariance(g.boundary + 1));
    const Vecs e(out_.burn_in);
    for (Index j = 0; j < c_; ++j) {
      const Matrix end = boundaries_.means(g.boundary + 1).middle_cols(j, 1);
      g.read(b_, j, e.data());
      run_recursion(
          Start::kZero, end, g.means[-1], [&] { g.filter_means(e.data(), e.data()); },
          g.means[out_.burn_in - 1], end);
    }
    return true;
  }

  // Runs the smoother over a group. From Start::kZero it is a burn-in over each chunk's first
  // steps, which stores nothing and returns false unless those steps are enough.
  bool backward(Index index, Start how) {
    Group g(chain_, index, 0, how == Start::kZero ? out_.burn_in : chain_.length);
    const Index length = g.length, boundary = g.boundary;
    g.filter(boundaries_, false);
    if (how == Start::kZero && !forgets(g)) return false;
    Group::AdjointVariances n(length, d_);
    run_recursion(
        how, boundaries_.adjoint_variance(boundary + 1), n.state.data(),
        [&] { g.smooth_variances(n); }, n.state.data(), boundaries_.adjoint_variance(boundary));
    totals_[index].inverse_trace = g.inverse_trace(n);
    const Vecs e(length), u(length);
    for (Index j = 0; j < c_; ++j) {
      g.filter_means(boundaries_, b_, j, e.data());
      run_recursion(
          how, boundaries_.adjoints(boundary + 1).middle_cols(j, 1), g.adjoints[length - 1],
          [&] { g.smooth(e.data(), u.data()); }, g.adjoints[-1],
          boundaries_.adjoints(boundary).middle_cols(j, 1));
    }
    return true;
  }

  // With x ~ N(m, S S^T) and L L^T = I + S^T J S, the chunk leaves x the covariance V V^T for
  // V = S L^-T. The first chunk began from the prior itself, so it needs nothing.
  void combine_forwards() {
    constexpr Update kSet = Update::kSet, kAdd = Update::kAdd, kSubtract = Update::kSubtract;
    const ScratchMatrix s(d_, d_), js(d_, d_), l(d_, d_), inverse(d_, d_), v(d_, d_), jv(d_, d_);
    const ScratchMatrix kept(d_, d_), work(d_, d_), zeta(d_, c_), whitened(d_, c_), x(d_, c_);
    for (Index k = 1; k < chain_.chunks(); ++k) {
      if (k % 64 == 0) checkpoint();
      const Matrix j = boundaries_.adjoint_variance(k), eta = boundaries_.adjoints(k),
                   m = boundaries_.means(k), phi = phi_of(k);
      semidefinite_root(boundaries_.covariance(k), *s);
      update(*js, kSet, j, *s);
      set_identity(*work);
      update(*work, kAdd, s->transposed(), *js);
      semidefinite_root(*work, *l);
      out_.logdet += 2 * invert(*l, *inverse);
      update(*v, kSet, *s, inverse->transposed());
      update(*jv, kSet, *js, inverse->transposed());

      copy(eta, *zeta);
      update(*zeta, kSubtract, j, m);
      update(*whitened, kSet, v->transposed(), *zeta);
      copy(m, *x);
      update(*x, kAdd, *v, *whitened);
      subtract_products(eta, m);
      subtract_products(*x, *zeta);
      update(boundaries_.means(k + 1), kAdd, phi, *x);
      update(*work, kSet, phi, *v);
      update(boundaries_.covariance(k + 1), kAdd, *work, work->transposed());

      // The chunk's own r and N, the second as a sum of squares so that nothing cancels.
      // `kept` is I - V V^T J, which takes x's prior mean into its posterior mean.
      copy(*zeta, eta);
      update(eta, kSubtract, *jv, *whitened);
      set_identity(*kept);
      update(*kept, kSubtract, *v, jv->transposed());
      update(*work, kSet, j, *kept);
      update(j, kSet, kept->transposed(), *work);
      update(*work, kSet, *jv, *inverse);
      update(j, kAdd, *work, work->transposed());
      update(*work, kSet, phi, *kept);
      copy(*work, phi);
    }
  }

  // Adds to each chunk's own r and N those of all later chunks.
  void combine_backwards() {
    const ScratchMatrix work(d_, d_);
    for (Index k = chain_.chunks() - 2; k > 0; --k) {
      const Matrix back = phi_of(k).transposed();
      update(boundaries_.adjoints(k), Update::kAdd, back, boundaries_.adjoints(k + 1));
      update(*work, Update::kSet, boundaries_.adjoint_variance(k + 1), phi_of(k));
      update(boundaries_.adjoint_variance(k), Update::kAdd, back, *work);
    }
  }

  // Takes left^T right from B^T K^-1 B.
  void subtract_products(ConstMatrix left, ConstMatrix right) {
    for (Index i = 0; i < d_; ++i) {
      for (Index j = 0; j < c_; ++j) out_.quad_diag[j] -= left(i, j) * right(i, j);
    }
    update({out_.quad_basis.data(), c_, p_}, Update::kSubtract, left.transposed(),
           right.middle_cols(c_ - p_, p_));
  }

  // Inverts a lower triangle, and returns the logarithm of its determinant.
  static double invert(ConstMatrix l, Matrix inverse) {
    double logarithm = 0;
    set_identity(inverse);
    for (Index i = 0; i < l.rows; ++i) {
      logarithm += std::log(l(i, i));
      double* row = inverse.at(i);
      for (Index k = 0; k < i; ++k) {
        const double factor = l(i, k), *earlier = inverse.at(k);
        for (Index j = 0; j <= k; ++j) row[j] -= factor * earlier[j];
      }
      const double pivot = l(i, i);
      for (Index j = 0; j <= i; ++j) row[j] /= pivot;
    }
    return logarithm;
  }

  const Chain& chain_;
  const ConstMatrix b_;
  const Index d_, c_;
  const Index p_;  // the basis columns, which come last in b
  const bool sequential_;
  Scan& out_;
  const Boundaries& boundaries_;
  Buffer phis_;
  std::vector<GroupTotals> totals_;
};

}  // namespace

Scan::Scan(const Chain& chain, ConstMatrix b, Index n_basis)
    : Summary(b.cols, n_basis), boundaries(chain, b.cols), burn_in(chain.length / 3) {
  Scanner(chain, b, n_basis, *this).run();
}

double Scan::smooth_boundaries(const Chain& chain, ConstMatrix b) {
  return Scanner(chain, b, 0, *this).smooth_sequentially();
}

}  // namespace gramian::state_space
