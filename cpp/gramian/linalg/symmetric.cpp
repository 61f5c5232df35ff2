#include "gramian/linalg/symmetric.hpp"

#include <atomic>
#include <cmath>
#include <iomanip>

#include "gramian/runtime/errors.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// A strip of rows is read in blocks, so that both it and its transpose come in runs of several
// lines.
constexpr Index kStrip = 32, kBlock = 64;

class SymmetryCheck {
 public:
  SymmetryCheck(ConstMatrix k, double epsilon) : k_(k), epsilon_(epsilon) {}

  // Copies the rows [first, end) up to the diagonal. Returns whether they equal the same columns.
  bool copy_strip(Index first, Index end, Matrix lower) const {
    const Index whole = first + (end - first) / kWidth * kWidth;
    Vec differences = 0.0;
    for (Index left = 0; left < whole; left += kBlock) {
      for (Index i = std::max(first, left); i < whole; i += kWidth) {
        for (Index j = left; j < std::min(left + kBlock, i + 1); j += kWidth) {
          Vec mirrored[kWidth];
          load_transposed(k_.at(j) + i, k_.row_step, mirrored);
          Vec block = 0.0;
          GRAMIAN_UNROLL
          for (Index r = 0; r < kWidth; ++r) {
            const Vec entries = Vec::load(k_.at(i + r) + j), gap = mirrored[r] - entries;
            block = block + abs(gap);
            fma(gap, 0.5, entries).store(lower.at(i + r) + j);
          }
          differences = differences + block;
        }
      }
    }
    double total = differences.sum();
    for (Index i = whole; i < end; ++i) {
      for (Index j = 0; j <= i; ++j) {
        const double gap = k_(j, i) - k_(i, j);
        total += std::abs(gap);
        lower(i, j) = k_(i, j) + 0.5 * gap;
      }
    }
    return total == 0;
  }

  // For a strip that is not exactly symmetric, or not finite.
  bool strip_is_tolerable(Index first, Index end) const {
    const Scratch scale(end);
    const double rtol = tolerance();
    for (Index i = 0; i < end; ++i) scale[i] = std::sqrt(std::abs(k_(i, i)));
    for (Index j = 0; j < end; ++j) {
      for (Index i = std::max(first, j); i < end; ++i) {
        if (!tolerable(i, j, scale[i] * scale[j], rtol)) return false;
      }
    }
    return true;
  }

  [[noreturn]] void throw_first_fault() const {
    const double rtol = tolerance();
    for (Index i = 0; i < k_.rows; ++i) {
      for (Index j = 0; j < k_.rows; ++j) {
        if (std::isfinite(k_(i, j))) continue;
        throw std::invalid_argument(message("K holds ", std::isnan(k_(i, j)) ? "NaN" : "infinity",
                                            " at index (", i, ", ", j, ")"));
      }
    }
    for (Index i = 0; i < k_.rows; ++i) {
      for (Index j = i; j < k_.rows; ++j) {
        const double scale = std::sqrt(std::abs(k_(i, i))) * std::sqrt(std::abs(k_(j, j)));
        if (tolerable(j, i, scale, rtol)) continue;
        throw std::invalid_argument(message(
            std::setprecision(16), "K is not symmetric: K[", i, ", ", j, "] = ", k_(i, j),
            " but K[", j, ", ", i, "] = ", k_(j, i), ". If that is expected, pass (K + K.T) / 2"));
      }
    }
    throw std::invalid_argument("K was changed while it was being read");
  }

 private:
  // Rounding in a sum of n terms; or in the last third of the digits, as an inverse leaves it.
  double tolerance() const {
    return std::max(static_cast<double>(std::max<Index>(k_.rows, 100)) * epsilon_,
                    std::cbrt(epsilon_ * epsilon_));
  }

  bool tolerable(Index i, Index j, double scale, double rtol) const {
    const double gap = std::abs(k_(i, j) - k_(j, i));
    return std::isfinite(gap) && gap <= rtol * std::max(scale, std::abs(k_(i, j)));
  }

  ConstMatrix k_;
  double epsilon_;
};

}  // namespace

void read_symmetric(ConstMatrix k, double epsilon, Matrix lower) {
  const SymmetryCheck check(k.col_step == 1 ? k : k.transposed(), epsilon);
  const Index n = k.rows, strips = ceil_div(n, kStrip);
  std::atomic<bool> faulty{false};
  parallel_for(strips, 12.0 * n * n, [&](Index task) {
    const Index first = (strips - 1 - task) * kStrip, end = std::min(n, first + kStrip);
    if (!check.copy_strip(first, end, lower) && !check.strip_is_tolerable(first, end))
      faulty = true;
  });
  if (faulty) SymmetryCheck(k, epsilon).throw_first_fault();
}

}  // namespace gramian
