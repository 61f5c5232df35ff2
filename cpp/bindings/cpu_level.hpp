// Which instruction sets the CPU and the operating system support. The build asks this too.
#pragma once

#if defined(_MSC_VER) && defined(_M_X64)  // MinGW defines the latter too
#include <intrin.h>
#endif

// How far up the list baseline, avx2, avx512 this machine goes.
inline long cpu_level() {
#if defined(_MSC_VER) && defined(_M_X64)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](unsigned long long flags, unsigned long long wanted) {
    return (flags & wanted) == wanted;
  };
  if (!has(basic[2], 1U << 12 | 1U << 27 | 1U << 28)) return 0;  // FMA, OSXSAVE, AVX
  const auto saved = _xgetbv(0);
  if (!has(saved, 0x6) || !has(extended[1], 1U << 3 | 1U << 5 | 1U << 8)) return 0;  // BMI, AVX2
  const unsigned avx512 = 1U << 16 | 1U << 17 | 1U << 28 | 1U << 30 | 1U << 31;  // F DQ CD BW VL
  return has(saved, 0xe6) && has(extended[1], avx512) ? 2 : 1;
#elif defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl")
             ? 2
             : 1;
#else
  return 0;
#endif
}
