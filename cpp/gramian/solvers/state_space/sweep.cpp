// Each chunk is first filtered as if the state x at its edge were known to be zero. Everything is
// linear in x, so d more columns, which start from the unit vectors, say what x would change: the
// chunk's last mean by Phi x, and its sum of squares by x^T J x - 2 eta^T x. A short serial pass
// then joins the chunks, exactly.
//
// Without noise J has no bound, and its rounding would swamp the answer. The chunks then run as a
// relay instead, each from the true end of the one before. But most filters soon forget their
// start, and a run over a chunk's last steps then gives that end. Only the others wait for the
// relay.
#include "gramian/solvers/state_space/sweep.hpp"

#include <atomic>

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/group.hpp"
#include "gramian/solvers/state_space/small.hpp"

namespace gramian::state_space {
namespace {

// What may be left of a chunk's start once it counts as forgotten. Without noise, what it
// multiplies can be larger.
constexpr double kForgotten = 1e-25, kForgottenInRelay = 1e-35;
constexpr Index kShortestGlance = 40;  // steps

// Where a group's recursions start: at zero; the same but for the line's first chunk; at edges that
// are all known; or at the one edge that is known.
enum class Start { kZero, kPrior, kKnown, kRelay };

// Runs one recursion over a group, from `first` to `last`, and stores where each chunk ends unless
// that is known. In a relay, each round hands the end of one more chunk to the next.
void carry(Start how, ConstMatrix start, Vec* first, FunctionRef<void()> run, const Vec* last,
           Matrix end) {
  for (Index round = 0; round < (how == Start::kRelay ? kWidth : 1); ++round) {
    if (how == Start::kZero) {
      std::fill_n(doubles(first), end.rows * end.cols * kWidth, 0.0);
    } else {
      load(start, first);
    }
    run();
    if (how != Start::kKnown) store(last, end);
  }
}

class Sweeper {
 public:
  Sweeper(const Chain& chain, ConstMatrix b, Index shared, Sweep& out)
      : chain_(chain),
        b_(b),
        d_(chain.d),
        c_(b.cols),
        p_(shared),
        relay_(chain.quiet()),
        out_(out),
        edges_(out.edges),
        carries_(chain.chunks() * d_ * d_),
        glance_(chain.length / 3),
        tallies_(chain.groups) {}

  void run() {
    if (relay_) {
      relay(
          true, [&](Index index) { return glance_forward(index); },
          [&](Index index, Start how) { forward(index, how); });
    } else {
      for_all([&](Index index) { forward(index, index == 0 ? Start::kPrior : Start::kZero); });
    }
    for (const Tally& tally : tallies_) {
      out_.breakdown = tally.breakdown;
      if (out_.breakdown) return;
    }
    for (const Tally& tally : tallies_) {
      out_.logdet += tally.logdet;
      out_.safe_pivots = out_.safe_pivots && tally.safe_pivots;
      for (Index j = 0; j < c_; ++j) out_.squares[j] += tally.products[j];
      for (Index k = 0; k < c_ * p_; ++k) out_.cross[k] += tally.products[c_ + k];
    }
    out_.logdet += 2 * static_cast<double>(chain_.n) * std::log(chain_.unit);
    if (relay_) return;
    join();
    join_back();
  }

  double relay_back() {
    relay(
        false, [&](Index index) { return backward(index, Start::kZero); },
        [&](Index index, Start how) { backward(index, how); });
    double inverse_trace = 0;
    for (const Tally& tally : tallies_) inverse_trace += tally.inverse_trace;
    return inverse_trace;
  }

 private:
  struct Tally {
    Breakdown breakdown;
    double logdet = 0, inverse_trace = 0;
    bool safe_pivots = true;
    std::vector<double> products;  // the squares, and then the cross products
  };

  Matrix carried(Index chunk) const { return {carries_.data() + chunk * d_ * d_, d_, d_}; }

  void for_all(FunctionRef<void(Index)> body) const {
    parallel_for(chain_.groups, chain_.flops(chain_.n, c_), body);
  }

  // For the join, this leaves Phi in `carried`, and J and eta as the informations and pulls.
  void forward(Index index, Start how) {
    Group g(chain_, index);
    Tally& tally = tallies_[index];
    const Index length = g.length, edge = g.edge;
    carry(
        how, edges_.covariance(edge), g.covariances[-1], [&] { g.filter(false); },
        g.covariances[length - 1], edges_.covariance(edge + 1));
    tally.breakdown = g.log_determinant(tally.logdet);
    if (tally.breakdown) return;
    if (relay_) tally.safe_pivots = g.has_safe_pivots();

    const Vecs echoes(d_ * length), innovations((p_ + 1) * length), y(length), eta(d_);
    const Index reach = relay_ ? 0 : echo(g, echoes.data());
    tally.products.resize(c_ * (1 + p_));
    const auto innovations_of = [&](Index j) {
      return innovations.data() + std::max<Index>(j - (c_ - p_) + 1, 0) * length;
    };
    const auto multiply_out = [&](Index j) {
      for (Index k = 0; k < p_; ++k) {
        const Vec sums = g.weighted(innovations_of(j), innovations_of(c_ - p_ + k), length);
        tally.products[c_ + j * p_ + k] = sums.sum();
      }
    };
    for (Index j = c_ - 1; j >= 0; --j) {
      Vec* e = innovations_of(j);
      g.read(b_, j, y.data());
      carry(
          how, edges_.means(edge).middle_cols(j, 1), g.means[-1], [&] { g.innovate(y.data(), e); },
          g.means[length - 1], edges_.means(edge + 1).middle_cols(j, 1));
      tally.products[j] = g.weighted(e, e, length).sum();
      if (j < c_ - p_) multiply_out(j);
      if (relay_) continue;
      for (Index i = 0; i < d_; ++i) eta[i] = -g.weighted(&echoes[i * length], e, reach);
      store(eta.data(), edges_.pulls(edge).middle_cols(j, 1));
    }
    for (Index j = c_ - p_; j < c_; ++j) multiply_out(j);
  }

  // Writes the innovations (d, length) that each unit vector at the edge would cause, and stores
  // Phi and J. Returns the number of steps that they last for.
  Index echo(Group& g, Vec* echoes) {
    const Index length = g.length;
    const Vecs information(d_ * d_), phi(d_ * d_);
    const Index reach = g.echo(kForgotten, echoes, phi.data());
    store(phi.data(), carried(g.edge));
    for (Index i = 0; i < d_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        information[i * d_ + j] = information[j * d_ + i] =
            g.weighted(echoes + i * length, echoes + j * length, reach);
      }
    }
    store(information.data(), edges_.information(g.edge));
    return reach;
  }

  // Runs every group once its start is known, in this direction. glance(index) finds a group's
  // edges from a few steps, and says whether those were enough.
  void relay(bool onwards, FunctionRef<bool(Index)> glance, FunctionRef<void(Index, Start)> pass) {
    const Index groups = chain_.groups;
    std::vector<char> found(groups + 2, 1);  // by index + 1
    for_all([&](Index index) {
      found[index + 1] = glance_ >= kShortestGlance && glance(index) ? 1 : 0;
    });
    std::atomic<bool> broken{false};
    const auto run_if = [&](Index index, Start how) {
      const bool known = found[index + 1] != 0 && found[onwards ? index : index + 2] != 0;
      if (broken || known != (how == Start::kKnown)) return;
      checkpoint();
      pass(index, how);
      if (tallies_[index].breakdown) broken = true;
    };
    for_all([&](Index index) { run_if(index, Start::kKnown); });
    for (Index k = 0; k < groups; ++k) run_if(onwards ? k : groups - 1 - k, Start::kRelay);
  }

  bool forgets(const Group& g) const {
    const Vecs echoes(d_ * g.length), phi(d_ * d_);
    return g.echo(kForgottenInRelay, echoes.data(), phi.data()) < g.length;
  }

  bool glance_forward(Index index) {
    Group g(chain_, index, chain_.length - glance_, glance_);
    for (Index k = 0; k < d_ * d_; ++k) g.covariances[-1][k] = k % (d_ + 1) == 0 ? 1.0 : 0.0;
    g.filter(false);
    if (!forgets(g)) return false;
    store(g.covariances[glance_ - 1], edges_.covariance(g.edge + 1));
    const Vecs e(glance_);
    for (Index j = 0; j < c_; ++j) {
      const Matrix end = edges_.means(g.edge + 1).middle_cols(j, 1);
      g.read(b_, j, e.data());
      carry(
          Start::kZero, end, g.means[-1], [&] { g.innovate(e.data(), e.data()); },
          g.means[glance_ - 1], end);
    }
    return true;
  }

  // From zero it is a glance, and does nothing unless that is enough.
  bool backward(Index index, Start how) {
    Group g(chain_, index, 0, how == Start::kZero ? glance_ : chain_.length);
    const Index length = g.length, edge = g.edge;
    g.filter(edges_, false);
    if (how == Start::kZero && !forgets(g)) return false;
    Group::Information information(length, d_);
    carry(
        how, edges_.information(edge + 1), information.state.data(), [&] { g.inform(information); },
        information.state.data(), edges_.information(edge));
    tallies_[index].inverse_trace = g.inverse_trace(information);
    const Vecs e(length), u(length);
    for (Index j = 0; j < c_; ++j) {
      g.innovate(edges_, b_, j, e.data());
      carry(
          how, edges_.pulls(edge + 1).middle_cols(j, 1), g.pulls[length - 1],
          [&] { g.smooth(e.data(), u.data()); }, g.pulls[-1], edges_.pulls(edge).middle_cols(j, 1));
    }
    return true;
  }

  // With x ~ N(m, S S^T) and L L^T = I + S^T J S, the chunk leaves x the covariance V V^T for
  // V = S L^-T. The first chunk began from the prior itself, so it needs nothing.
  void join() {
    constexpr Update kSet = Update::kSet, kAdd = Update::kAdd, kSubtract = Update::kSubtract;
    const Small s(d_, d_), js(d_, d_), l(d_, d_), inverse(d_, d_), v(d_, d_), jv(d_, d_);
    const Small kept(d_, d_), work(d_, d_), zeta(d_, c_), white(d_, c_), x(d_, c_);
    for (Index k = 1; k < chain_.chunks(); ++k) {
      if (k % 64 == 0) checkpoint();
      const Matrix j = edges_.information(k), eta = edges_.pulls(k), m = edges_.means(k),
                   phi = carried(k);
      semidefinite_root(edges_.covariance(k), *s);
      update(*js, kSet, j, *s);
      set_identity(*work);
      update(*work, kAdd, s->transposed(), *js);
      semidefinite_root(*work, *l);
      out_.logdet += 2 * invert(*l, *inverse);
      update(*v, kSet, *s, inverse->transposed());
      update(*jv, kSet, *js, inverse->transposed());

      copy(eta, *zeta);
      update(*zeta, kSubtract, j, m);
      update(*white, kSet, v->transposed(), *zeta);
      copy(m, *x);
      update(*x, kAdd, *v, *white);
      subtract_products(eta, m);
      subtract_products(*x, *zeta);
      update(edges_.means(k + 1), kAdd, phi, *x);
      update(*work, kSet, phi, *v);
      update(edges_.covariance(k + 1), kAdd, *work, work->transposed());

      // The chunk's own pull and information, the second as a sum of squares so that nothing
      // cancels. `kept` is the share of x that the chunk does not explain away.
      copy(*zeta, eta);
      update(eta, kSubtract, *jv, *white);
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

  void join_back() {
    const Small work(d_, d_);
    for (Index k = chain_.chunks() - 2; k > 0; --k) {
      const Matrix back = carried(k).transposed();
      update(edges_.pulls(k), Update::kAdd, back, edges_.pulls(k + 1));
      update(*work, Update::kSet, edges_.information(k + 1), carried(k));
      update(edges_.information(k), Update::kAdd, back, *work);
    }
  }

  // Takes left^T right from B^T K^-1 B.
  void subtract_products(ConstMatrix left, ConstMatrix right) {
    for (Index i = 0; i < d_; ++i) {
      for (Index j = 0; j < c_; ++j) out_.squares[j] -= left(i, j) * right(i, j);
    }
    update({out_.cross.data(), c_, p_}, Update::kSubtract, left.transposed(),
           right.middle_cols(c_ - p_, p_));
  }

  // Inverts a lower triangle, and returns the logarithm of its determinant.
  static double invert(ConstMatrix l, Matrix inverse) {
    double logarithm = 0;
    set_identity(inverse);
    for (Index i = 0; i < l.rows; ++i) {
      logarithm += std::log(l(i, i));
      for (Index j = 0; j <= i; ++j) {
        for (Index k = j; k < i; ++k) inverse(i, j) -= l(i, k) * inverse(k, j);
        inverse(i, j) /= l(i, i);
      }
    }
    return logarithm;
  }

  const Chain& chain_;
  const ConstMatrix b_;
  const Index d_, c_, p_;
  const bool relay_;
  Sweep& out_;
  const Edges& edges_;
  Buffer carries_;
  const Index glance_;  // steps at one end of a chunk that may be enough to find an edge
  std::vector<Tally> tallies_;
};

}  // namespace

Sweep::Sweep(const Chain& chain, ConstMatrix b, Index shared)
    : edges(chain, b.cols), squares(b.cols), cross(b.cols * shared) {
  Sweeper(chain, b, shared, *this).run();
}

double Sweep::go_back(const Chain& chain, ConstMatrix b) {
  return Sweeper(chain, b, 0, *this).relay_back();
}

}  // namespace gramian::state_space
