// Exercises the pool, and the factorisations that wait on it, for ThreadSanitizer to watch.
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gramian/linalg/llt.hpp"
#include "gramian/runtime/parallel.hpp"

namespace {

using namespace gramian;

constexpr double kHeavy = 1e9;

void check(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", claim);
  std::abort();
}

template <class Body>
bool throws(const Body& body) {
  try {
    body();
  } catch (const std::runtime_error&) {
    return true;
  }
  return false;
}

void nested_loops() {
  std::vector<int> visits(400);
  parallel_for(20, kHeavy,
               [&](Index i) { parallel_for(20, kHeavy, [&](Index j) { ++visits[20 * i + j]; }); });
  for (const int count : visits) check(count == 1, "each task runs once");
}

void exceptions() {
  const auto fail = [](Index i) {
    if (i % 7 == 3) throw std::runtime_error("task");
  };
  check(throws([&] { parallel_for(50, kHeavy, fail); }), "an exception reaches the caller");
}

void interruption() {
  const Interruptible scope([] { throw std::runtime_error("interrupted"); });
  const auto endless = [](Index) {
    for (;;) checkpoint();
  };
  check(throws([&] { parallel_for(16, kHeavy, endless); }), "an interrupt stops every task");
}

// The matrix min(i, j) + 1 has a factor of ones, unless a pivot is spoiled.
void factorisation(Index n, Breakdown spoiled) {
  std::vector<double> entries(n * n), reciprocals(n);
  const Matrix a(entries.data(), n, n);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j <= i; ++j) a(i, j) = static_cast<double>(j + 1);
  }
  if (spoiled) a(*spoiled, *spoiled) = 0;
  check(llt(a, reciprocals.data()) == spoiled, "a factorisation stops where it should");
  check(spoiled || (a(n - 1, 0) == 1 && a(n - 1, n - 1) == 1), "the factor is right");
}

}  // namespace

int main() {
  std::vector<std::thread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([caller] {
      for (int round = 0; round < 100; ++round) {
        set_num_threads(1 + (caller + round) % 6);
        nested_loops();
        exceptions();
      }
      factorisation(300, {});
      factorisation(300, 150);
      interruption();
    });
  }
  for (std::thread& caller : callers) caller.join();
  set_num_threads(4);
  factorisation(700, {});
  std::puts("the pool passed");
}
