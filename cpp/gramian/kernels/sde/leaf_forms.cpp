#include "gramian/kernels/sde/leaf_forms.hpp"

#include <array>
#include <cmath>

#include "gramian/kernels/formulas/circle.hpp"
#include "gramian/kernels/formulas/damping.hpp"
#include "gramian/kernels/formulas/seasonal.hpp"
#include "gramian/runtime/lanes.hpp"

namespace gramian {
namespace {

template <int N, class T = double>
using Square = std::array<std::array<T, N>, N>;

template <int N, class Body>
GRAMIAN_INLINE void for_entries(const Body& body) {
  GRAMIAN_UNROLL
  for (int i = 0; i < N; ++i) {
    GRAMIAN_UNROLL
    for (int j = 0; j < N; ++j) body(i, j);
  }
}

template <int N, class T>
GRAMIAN_INLINE Square<N, T> product(const Square<N>& f, const Square<N, T>& a) {
  Square<N, T> out;
  for_entries<N>([&](int i, int j) {
    out[i][j] = a[0][j] * f[i][0];
    for (int k = 1; k < N; ++k) out[i][j] = out[i][j] + a[k][j] * f[i][k];
  });
  return out;
}

// (to - from) / cycle less a whole number, slowly, for more turns than a double can count.
Vec by_remainders(const Vec& from, const Vec& to, double cycle) {
  double turns[kWidth];
  for (Index l = 0; l < kWidth; ++l) {
    turns[l] =
        std::fmod(doubles(&to)[l], cycle) / cycle - std::fmod(doubles(&from)[l], cycle) / cycle;
  }
  return Vec::load(turns);
}

// The cosine and sine of 2 pi (to - from) / cycle. Whole cycles are taken out with no rounding
// (Dekker's exact product), so a gap of a billion of them is as good as any other.
GRAMIAN_INLINE Damping::Phase phase(const Vec& from, const Vec& to, double cycle) {
  constexpr double kManyTurns = 16;
  const Vec gap = to - from, all = gap / cycle;
  Vec turns = all;
  if (const Mask many = Vec(kManyTurns) < abs(all); many.any()) {
    const Vec end = gap + from, dropped = (to - end) + ((end - gap) - from);
    Packet high, low;
    Eigen::internal::twoprod(rint(all).raw, Vec(cycle).raw, high, low);
    turns = select(many, (((gap - high) - low) + dropped) / cycle, all);
    if (const Mask left = less_or_nan(kManyTurns, abs(turns)); left.any())
      turns = select(left, by_remainders(from, to, cycle), turns);
  }
  Damping::Phase result;
  sincos_turns(turns, result.cosine, result.sine);
  return result;
}

// Each formula measures a gap in its own time, t = rate * gap, and has the generator F in that
// time. Its first parameter divides the rate.

// Matern N - 1/2. All eigenvalues of F are -1, so F + I is nilpotent: its exponential series ends.
template <int N>
struct Matern {
  static constexpr int kSize = N;
  double rate;
  Square<N> generator{}, nilpotent, half_square;

  explicit Matern(const double* values) : rate(std::sqrt(2.0 * N - 1) / values[0]) {
    for (int i = 1; i < N; ++i) {
      generator[i - 1][i] = std::sqrt(i * (2 * N - i) / (4.0 * (N - i) * (N - i) - 1));
      generator[i][i - 1] = -generator[i - 1][i];
    }
    generator[N - 1][N - 1] = -N;
    for_entries<N>([&](int i, int j) { nilpotent[i][j] = generator[i][j] + (i == j); });
    half_square = product<N>(nilpotent, nilpotent);
    for_entries<N>([&](int i, int j) { half_square[i][j] /= 2; });
  }

  GRAMIAN_INLINE Square<N, Vec> operator()(Vec time, const Vec&, const Vec&) const {
    constexpr double kDecayedFrom = 200;  // stops short of subnormal numbers
    const Vec t = min(time, kDecayedFrom), decay = select(t < kDecayedFrom, exp(-t), 0.0);
    Square<N, Vec> a;
    for_entries<N>([&](int i, int j) {
      const Vec derivative = N > 2 ? fma(t, half_square[i][j], nilpotent[i][j]) : nilpotent[i][j];
      a[i][j] = N > 1 ? fma(t, derivative, i == j ? 1.0 : 0.0) * decay : decay;
    });
    return a;
  }
};

struct Cosine {
  static constexpr int kSize = 2;
  double period, rate;
  Square<2> generator{{{0, 1}, {-1, 0}}};

  explicit Cosine(const double* values) : period(values[0]), rate(2 * kPi / period) {}

  GRAMIAN_INLINE Square<2, Vec> operator()(Vec, const Vec& from, const Vec& to) const {
    const auto [c, s] = phase(from, to, period);
    return {{{c, s}, {-s, c}}};
  }
};

struct Oscillator {
  static constexpr int kSize = 2;
  Damping damping;
  double damped_period, rate;
  Square<2> generator;

  explicit Oscillator(const double* values)
      : damping(values[1]),
        damped_period(damping.damped_period(values[0])),
        rate(2 * kPi / values[0]),
        generator{{{0, 1}, {-1, -2 * damping.ratio()}}} {}

  Damping::Motion motion(Vec t, const Vec& from, const Vec& to) const {
    Damping::Motion m = damping.motion(t, [&] { return phase(from, to, damped_period); });
    const Mask decayed = abs(m.c) + abs(m.s) < 1e-87;  // stops short of subnormal numbers
    for (Vec* each : {&m.c, &m.s, &m.by_quality}) *each = select(decayed, 0.0, *each);
    return m;
  }

  GRAMIAN_INLINE Square<2, Vec> operator()(Vec t, const Vec& from, const Vec& to) const {
    const Damping::Motion m = motion(t, from, to);
    return {{{fma(m.s, damping.ratio(), m.c), m.s}, {-m.s, fnma(m.s, damping.ratio(), m.c)}}};
  }

  Square<2, Vec> by_quality(Vec t, const Vec& from, const Vec& to) const {
    const Damping::Motion m = motion(t, from, to);
    const Vec s = fma(t, m.s, m.by_quality) * damping.ratio();
    return {{{m.by_quality, s}, {-s, fma(m.s - s, 2 * damping.ratio(), m.by_quality)}}};
  }
};

template <class Formula>
class Form final : public LeafForm {
  static constexpr int N = Formula::kSize;
  // Over a short gap I - A A^T is all rounding, and its Taylor series serves instead.
  static constexpr int kTerms = 10;
  static constexpr double kSeriesBelow = 1.0 / 16;

 public:
  explicit Form(const double* values)
      : formula_(values), stiffness_(std::max(1.0, -formula_.generator[N - 1][N - 1])) {
    // dQ/dt = F Q + Q F^T - (F + F^T).
    Square<N> term{};
    for (int i = 0; i < N; ++i) term[i][i] = -1;
    for (int k = 0; k < kTerms; ++k) {
      const Square<N> half = product<N>(formula_.generator, term);
      for_entries<N>(
          [&](int i, int j) { term[i][j] = (half[i][j] + half[j][i]) / stiffness_ / (k + 1); });
      series_[k] = term;
    }
  }

  Index size() const override { return N; }

  double drift() const override { return formula_.rate * formula_.generator[0][N > 1 ? 1 : 0]; }

  GRAMIAN_FLATTEN void transitions(Gaps gaps, Squares a, Squares q) const override {
    for (Index t = 0; t < gaps.count; ++t) {
      const Vec time = elapsed(gaps, t);
      const Square<N, Vec> step = formula_(time, gaps.from[t], gaps.to[t]);
      for_entries<N>([&](int i, int j) { a(t, i, j) = step[i][j]; });
    }
    if (q.data == nullptr) return;
    for (Index t = 0; t < gaps.count; ++t) {
      const Vec x =
          std::is_same_v<Formula, Cosine> ? 0.0 : min(elapsed(gaps, t) * stiffness_, kSeriesBelow);
      Square<N, Vec> step;
      for_entries<N>([&](int i, int j) { step[i][j] = a(t, i, j); });
      for_entries<N>([&](int i, int j) {
        if (j > i) return;
        Vec process_noise = i == j ? 1.0 : 0.0;
        for (int k = 0; k < N; ++k) process_noise = fnma(step[i][k], step[j][k], process_noise);
        q(t, i, j) = q(t, j, i) = select(x < kSeriesBelow, series(x, i, j), process_noise);
      });
    }
  }

  GRAMIAN_FLATTEN void derivatives(Gaps gaps, [[maybe_unused]] Index which,
                                   Squares out) const override {
    for (Index t = 0; t < gaps.count; ++t) {
      const Vec time = elapsed(gaps, t);
      if constexpr (std::is_same_v<Formula, Oscillator>) {
        if (which == 1) {
          const Square<N, Vec> derivative = formula_.by_quality(time, gaps.from[t], gaps.to[t]);
          for_entries<N>([&](int i, int j) { out(t, i, j) = derivative[i][j]; });
          continue;
        }
      }
      const Square<N, Vec> derivative =
          product<N>(formula_.generator, formula_(time, gaps.from[t], gaps.to[t]));
      for_entries<N>([&](int i, int j) { out(t, i, j) = derivative[i][j] * -time; });
    }
  }

 private:
  GRAMIAN_INLINE Vec elapsed(Gaps gaps, Index t) const {
    return min((gaps.to[t] - gaps.from[t]) * formula_.rate, 1e308);
  }

  // Odd and even powers are summed apart, which halves the latency.
  GRAMIAN_INLINE Vec series(Vec x, int i, int j) const {
    const Vec square = x * x;
    Vec odd = series_[kTerms - 2][i][j], even = series_[kTerms - 1][i][j];
    GRAMIAN_UNROLL
    for (int k = kTerms - 4; k >= 0; k -= 2) {
      odd = fma(odd, square, series_[k][i][j]);
      even = fma(even, square, series_[k + 1][i][j]);
    }
    return fma(even, square, odd * x);
  }

  Formula formula_;
  double stiffness_;  // about the largest rate in F
  Square<N> series_[kTerms];
};

// A rotation with no process noise. Its gaps are negative where the clock is put back.
class HarmonicForm final : public LeafForm {
 public:
  HarmonicForm(double period, std::shared_ptr<const Clock> clock)
      : cosine_(&period), clock_(std::move(clock)) {}

  Index size() const override { return 2; }
  double drift() const override { return cosine_.rate; }

  void transitions(Gaps gaps, Squares a, Squares q) const override {
    for (Index t = 0; t < gaps.count; ++t) {
      const Square<2, Vec> step = cosine_(0.0, (*clock_)(gaps.from[t]), (*clock_)(gaps.to[t]));
      for_entries<2>([&](int i, int j) { a(t, i, j) = step[i][j]; });
      if (q.data != nullptr) for_entries<2>([&](int i, int j) { q(t, i, j) = 0.0; });
    }
  }

  void derivatives(Gaps gaps, Index, Squares out) const override {
    for (Index t = 0; t < gaps.count; ++t) {
      const Vec from = (*clock_)(gaps.from[t]), to = (*clock_)(gaps.to[t]);
      const Vec angle = min((to - from) * cosine_.rate, 1e308);
      const Square<2, Vec> derivative = product<2>(cosine_.generator, cosine_(0.0, from, to));
      for_entries<2>([&](int i, int j) { out(t, i, j) = derivative[i][j] * -angle; });
    }
  }

 private:
  Cosine cosine_;
  std::shared_ptr<const Clock> clock_;
};

}  // namespace

std::unique_ptr<LeafForm> make_leaf_form(const Term& term, const double* values) {
  if (term.kind == "matern12") return std::make_unique<Form<Matern<1>>>(values);
  if (term.kind == "matern32") return std::make_unique<Form<Matern<2>>>(values);
  if (term.kind == "matern52") return std::make_unique<Form<Matern<3>>>(values);
  if (term.kind == "cosine") return std::make_unique<Form<Cosine>>(values);
  if (term.kind == "sho") return std::make_unique<Form<Oscillator>>(values);
  return nullptr;
}

std::unique_ptr<LeafForm> make_harmonic_form(double period, std::shared_ptr<const Clock> clock) {
  return std::make_unique<HarmonicForm>(period, std::move(clock));
}

}  // namespace gramian
