// Each chunk is first filtered as if the state x at its edge were known to be zero. Everything is
// linear in x, so d more columns, which start from the unit vectors, say what x would change: the
// chunk's last mean by Phi x, and its sum of squares by x^T J x - 2 eta^T x. A short serial pass
// then joins the chunks, exactly.
//
// Without noise J has no bound, and its rounding would swamp the answer. The chunks then run as a
// relay instead, each from the true end of the one before.
#include "gramian/solvers/state_space/sweep.hpp"

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/group.hpp"
#include "gramian/solvers/state_space/small.hpp"

namespace gramian::state_space {
namespace {

constexpr double kLeastShareToJoin = 5e-7;

// Runs one recursion over a group, from `first` to `last`, and stores where each chunk ends. In a
// relay, each round hands the end of one more chunk to the next.
void carry(bool relay, ConstMatrix start, Vec* first, FunctionRef<void()> run, const Vec* last,
           Matrix end) {
  for (Index round = 0; round < (relay ? kWidth : 1); ++round) {
    if (start.data != nullptr) {
      load(start, first);
    } else {
      std::fill_n(doubles(first), end.rows * end.cols * kWidth, 0.0);
    }
    run();
    store(last, end);
  }
}

// The sum of x y / s over the first `count` steps.
Vec weighted(const Group& g, const Vec* x, const Vec* y, Index count) {
  const Vec* precisions = g.precisions[0];
  Vec even = 0.0, odd = 0.0;
  for (Index t = 0; t + 1 < count; t += 2) {
    even = fma(x[t] * precisions[t], y[t], even);
    odd = fma(x[t + 1] * precisions[t + 1], y[t + 1], odd);
  }
  if (count % 2 == 1) even = fma(x[count - 1] * precisions[count - 1], y[count - 1], even);
  return even + odd;
}

class Sweeper {
 public:
  Sweeper(const Chain& chain, ConstMatrix b, Index shared, Sweep& out)
      : chain_(chain),
        b_(b),
        d_(chain.d),
        c_(b.cols),
        p_(shared),
        relay_(chain.noise_share() < kLeastShareToJoin),
        out_(out),
        edges_(out.edges),
        carries_(chain.chunks() * d_ * d_),
        tallies_(chain.groups) {}

  void run() {
    if (relay_) {
      for (Index index = 0; index < chain_.groups; ++index) {
        checkpoint();
        forward(index);
        if (tallies_[index].breakdown) break;
      }
    } else {
      parallel_for(chain_.groups, chain_.flops(chain_.n, c_), [&](Index index) { forward(index); });
    }
    for (const Tally& tally : tallies_) {
      out_.breakdown = tally.breakdown;
      if (out_.breakdown) return;
      out_.logdet += tally.logdet;
      for (Index j = 0; j < c_; ++j) out_.squares[j] += tally.products[j];
      for (Index k = 0; k < c_ * p_; ++k) out_.cross[k] += tally.products[c_ + k];
    }
    out_.logdet += 2 * static_cast<double>(chain_.n) * std::log(chain_.unit);
    if (relay_) {
      for (Index index = chain_.groups - 1; index >= 0; --index) relay_back(index);
    } else {
      join();
      join_back();
    }
  }

 private:
  struct Tally {
    Breakdown breakdown;
    double logdet = 0;
    std::vector<double> products;  // the squares, and then the cross products
  };

  Matrix carried(Index chunk) const { return {carries_.data() + chunk * d_ * d_, d_, d_}; }

  // For the join, this leaves Phi in `carried`, and J and eta as the informations and pulls.
  void forward(Index index) {
    Group g(chain_, index);
    Tally& tally = tallies_[index];
    const Index length = g.length, edge = g.edge;
    const auto start = [&](Matrix known) {
      return relay_ || index == 0 ? known : Matrix(nullptr, 0, 0);
    };
    carry(
        relay_, start(edges_.covariance(edge)), g.covariances[-1], [&] { g.filter(); },
        g.covariances[length - 1], edges_.covariance(edge + 1));
    tally.breakdown = g.log_determinant(tally.logdet);
    if (tally.breakdown) return;

    const Vecs echoes(d_ * length), innovations((p_ + 1) * length), y(length), eta(d_);
    const Index reach = relay_ ? 0 : echo(g, echoes.data());
    tally.products.resize(c_ * (1 + p_));
    const auto innovations_of = [&](Index j) {
      return innovations.data() + std::max<Index>(j - (c_ - p_) + 1, 0) * length;
    };
    const auto multiply_out = [&](Index j) {
      for (Index k = 0; k < p_; ++k) {
        const Vec sums = weighted(g, innovations_of(j), innovations_of(c_ - p_ + k), length);
        tally.products[c_ + j * p_ + k] = sums.sum();
      }
    };
    for (Index j = c_ - 1; j >= 0; --j) {
      Vec* e = innovations_of(j);
      g.read(b_, j, y.data());
      carry(
          relay_, start(edges_.means(edge).middle_cols(j, 1)), g.means[-1],
          [&] { g.innovate(y.data(), e); }, g.means[length - 1],
          edges_.means(edge + 1).middle_cols(j, 1));
      tally.products[j] = weighted(g, e, e, length).sum();
      if (j < c_ - p_) multiply_out(j);
      if (relay_) continue;
      for (Index i = 0; i < d_; ++i) eta[i] = -weighted(g, &echoes[i * length], e, reach);
      store(eta.data(), edges_.pulls(edge).middle_cols(j, 1));
    }
    for (Index j = c_ - p_; j < c_; ++j) multiply_out(j);
  }

  // Writes the innovations (d, length) that each unit vector at the edge would cause, and stores
  // Phi and J. Returns the number of steps that they last for.
  Index echo(Group& g, Vec* echoes) {
    const Index length = g.length;
    std::fill_n(doubles(echoes), d_ * length * kWidth, 0.0);
    Index reach = 0;
    for (Index j = 0; j < d_; ++j) {
      for (Index i = 0; i < d_; ++i) g.means[-1][i] = i == j ? 1.0 : 0.0;
      reach = std::max(reach, g.innovate(nullptr, echoes + j * length));
      store(g.means[length - 1], carried(g.edge).middle_cols(j, 1));
    }
    const Vecs information(d_ * d_);
    for (Index i = 0; i < d_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        information[i * d_ + j] = information[j * d_ + i] =
            weighted(g, echoes + i * length, echoes + j * length, reach);
      }
    }
    store(information.data(), edges_.information(g.edge));
    return reach;
  }

  void relay_back(Index index) {
    checkpoint();
    Group g(chain_, index);
    const Index length = g.length, edge = g.edge;
    g.filter(edges_);
    Group::Information information(length, d_);
    carry(
        true, edges_.information(edge + 1), information.state.data(),
        [&] { g.inform(information); }, information.state.data(), edges_.information(edge));
    const Vecs e(length), u(length);
    for (Index j = 0; j < c_; ++j) {
      g.innovate(edges_, b_, j, e.data());
      carry(
          true, edges_.pulls(edge + 1).middle_cols(j, 1), g.pulls[length - 1],
          [&] { g.smooth(e.data(), u.data()); }, g.pulls[-1], edges_.pulls(edge).middle_cols(j, 1));
    }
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
  std::vector<Tally> tallies_;
};

}  // namespace

Sweep::Sweep(const Chain& chain, ConstMatrix b, Index shared)
    : edges(chain, b.cols), squares(b.cols), cross(b.cols * shared) {
  Sweeper(chain, b, shared, *this).run();
}

}  // namespace gramian::state_space
