#include "gramian/linalg/stacks.hpp"

#include <atomic>
#include <exception>
#include <mutex>
#include <string>

#include "gramian/linalg/llt_unrolled.hpp"
#include "gramian/linalg/symmetric.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr double kFlopsPerTask = 5e5;
// Threads take whole matrices if there are this many, or if they are too small to be shared.
constexpr Index kManyMatrices = 16;

Index count_of(const Stack& stack) {
  Index count = 1;
  for (const Index extent : stack.leading) count *= extent;
  return count;
}

std::string label(const Stack& stack, Index flat) {
  if (stack.leading.empty()) return "";
  std::string index;
  for (auto extent = stack.leading.rbegin(); extent != stack.leading.rend(); flat /= *extent++) {
    index = message(flat % *extent, index.empty() ? "" : ", ", index);
  }
  return message("in matrix [", index, "] of the stack: ");
}

// Calls body(workspace, i) for each matrix: threaded `across` the stack, or else within each call.
template <class Workspace, class Body>
void for_each_matrix(const Stack& stack, double flops_each, bool across, const Body& body) {
  const Index count = count_of(stack);
  std::atomic<Index> first_failure{count};
  std::exception_ptr failure;
  std::mutex mutex;
  const auto record = [&](Index i, const auto& error) {
    const std::lock_guard<std::mutex> lock(mutex);
    if (i > first_failure) return;
    first_failure = i;
    failure =
        std::make_exception_ptr(std::decay_t<decltype(error)>(label(stack, i) + error.what()));
  };
  const auto grain = static_cast<Index>(1 + kFlopsPerTask / flops_each);
  parallel_ranges(count, grain, across ? flops_each * count : 0, [&](Index first, Index size) {
    Workspace workspace{};
    for (Index i = first; i < first + size && i < first_failure; ++i) {
      try {
        body(workspace, i);
      } catch (const NotPositiveDefinite& error) {
        record(i, error);
      } catch (const std::invalid_argument& error) {
        record(i, error);
      }
    }
    if (!across) checkpoint();
  });
  if (failure) std::rethrow_exception(failure);
}

// A stack of tiny matrices takes eight times as long through the ladder. This factors one that has
// no need of it, being exactly symmetric with safe pivots, and otherwise returns false.
template <Index N>
bool factor_if_well_conditioned(const double* k, double* l) {
  double asymmetry = 0, reciprocals[N];
  for (Index i = 0; i < N; ++i) {
    for (Index j = 0; j < N; ++j) {
      if (j <= i) asymmetry += std::abs(k[i * N + j] - k[j * N + i]);
      l[i * N + j] = j <= i ? k[i * N + j] : 0;
    }
  }
  bool safe = asymmetry == 0 && !llt_unrolled<N>({l, N, N}, reciprocals);
  for (Index i = 0; i < N * N; i += N + 1) safe = safe && l[i] * l[i] > kSafePivot * k[i];
  return safe;
}

// Checks k and writes its factor l, with zeros above the diagonal. Returns the jitter.
double factor_one(ConstMatrix k, double epsilon, double max_jitter, const double* scale, Matrix l) {
  const auto unrolled = [&](auto size) { return factor_if_well_conditioned<size>(k.data, l.data); };
  if (k.rows > 0 && k.rows <= kLargestUnrolled && with_constant_size(k.rows, unrolled)) return 0;
  const Scratch reciprocals(k.rows);
  const double jitter = factor_jittered([&](Matrix lower) { read_symmetric(k, epsilon, lower); },
                                        {0, max_jitter}, scale, l, reciprocals.data());
  zero_upper(l);
  return jitter;
}

bool many_or_small(const Stack& stack) {
  return stack.n < kLargestSerial || count_of(stack) >= kManyMatrices;
}

}  // namespace

void cholesky_stack(const Stack& stack, double epsilon, double max_jitter, const double* scale,
                    double* factors, double* jitters) {
  const Index n = stack.n;
  const double flops = (0.4 * n + 40) * n * n + 500;
  for_each_matrix<bool>(stack, flops, many_or_small(stack), [&](bool, Index i) {
    jitters[i] = factor_one(stack[i], epsilon, max_jitter, scale, {factors + i * n * n, n, n});
  });
}

void sqrt_stack(const Stack& stack, const RootOptions& options, double* roots) {
  const Index n = stack.n;
  const double flops = (40.0 * n + 2000) * n * n + 3000;
  for_each_matrix<Eigenpairs>(
      stack, flops, n <= kLargestSmallEigenproblem,
      [&](auto& eigen, Index i) { sqrt_psd(stack[i], options, eigen, {roots + i * n * n, n, n}); });
}

void solve_stack(const Stack& factors, double* b, Index columns, Solve which) {
  const Index n = factors.n;
  const double flops = 2.0 * n * n * (columns + 4) + 5000;
  for_each_matrix<bool>(factors, flops, count_of(factors) >= kManyMatrices, [&](bool, Index i) {
    Cholesky(factors[i]).solve(Matrix(b + i * n * columns, n, columns), which);
  });
}

}  // namespace gramian
