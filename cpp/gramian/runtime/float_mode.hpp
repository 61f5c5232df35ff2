// The floating-point control register, changed for a scope and then put back.
#pragma once

#include <algorithm>
#include <cstddef>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace gramian {

// Whether flushing is safe for a matrix with this diagonal, and for its inverse.
inline bool far_from_subnormal(const double* diagonal, std::ptrdiff_t n) {
  return std::all_of(diagonal, diagonal + n,
                     [](double entry) { return entry == 0 || (entry > 1e-200 && entry < 1e200); });
}

class FloatMode {
 public:
  explicit FloatMode(unsigned mode) : saved_(current()), changed_(mode != saved_) {
    if (changed_) set(mode);
  }
  ~FloatMode() {
    if (changed_) set(saved_);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

  // Sets flush-to-zero and denormals-are-zero if `safe`. Short length scales fill a factor with
  // subnormal numbers, and x86 processors can take a hundred times longer over each; others need no
  // such help.
  static FloatMode flushing(bool safe) { return FloatMode(current() | (safe ? kFlush : 0U)); }

#if defined(__x86_64__) || defined(_M_X64)
  static unsigned current() { return _mm_getcsr(); }

 private:
  static constexpr unsigned kFlush = 0x8040;
  static void set(unsigned mode) { _mm_setcsr(mode); }
#else
  static unsigned current() { return 0; }

 private:
  static constexpr unsigned kFlush = 0;
  static void set(unsigned) {}
#endif

  unsigned saved_;
  bool changed_;
};

}  // namespace gramian
