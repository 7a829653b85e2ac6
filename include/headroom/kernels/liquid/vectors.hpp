// The CPU's instruction sets. Each has a vector, a sigmoid, and `run`, which compiles the work that it is given for
// that set, whatever the flags of the build.
#pragma once

#include <headroom/kernels/liquid/cell.hpp>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace headroom::kernels::liquid {

/// 2^f for f in [0, 1]: a minimax polynomial, good to 1e-7.
template <class V>
HEADROOM_ANYWHERE void raise_two(V& f) {
  f = ((((f * 0.00187757669F + 0.00898934063F) * f + 0.0558263175F) * f + 0.240153611F) * f + 0.693153083F) * f +
      0.99999994F;
}

inline constexpr float largest_exponent = 126;

/// `squash` for a z that is within the largest exponent either way, or NaN.
template <class Integers, class V>
HEADROOM_ANYWHERE void squash_clamped(V& z) {
  constexpr float rounder = 0x1.8p23F + 127;  // the sum's low bits are the biased exponent
  const V rounded = (z - 0.5F) + rounder;
  z -= rounded - rounder;
  raise_two(z);
  z = 1 / (z * reinterpret_cast<V>(reinterpret_cast<Integers>(rounded) << 23) + 1);
}

/// SSE2 or NEON.
struct Baseline {
  using Vector = float __attribute__((vector_size(16)));

  HEADROOM_ANYWHERE static void squash(Vector& z) {
    const Vector limit = Vector{} + largest_exponent;
    z = z > limit ? limit : z;
    z = z < -limit ? -limit : z;
    squash_clamped<unsigned __attribute__((vector_size(16)))>(z);
  }
  [[gnu::flatten]] static void run(const auto& work) { work(); }
};

#ifdef __x86_64__
struct Avx2 {
  using Vector = float __attribute__((vector_size(32)));

  [[gnu::target("avx2,fma")]] static void squash(Vector& z) {
    // In this order, a NaN stays.
    z = _mm256_max_ps(_mm256_set1_ps(-largest_exponent), _mm256_min_ps(_mm256_set1_ps(largest_exponent), z));
    squash_clamped<unsigned __attribute__((vector_size(32)))>(z);
  }
  [[gnu::target("avx2,fma"), gnu::flatten]] static void run(const auto& work) { work(); }
};

struct Avx512 {
  using Vector = float __attribute__((vector_size(64)));

  [[gnu::target("avx512f,avx512dq")]] static void squash(Vector& z) {
    constexpr __mmask16 all = 0xffff;  // GCC 12 warns of an undefined operand in the forms without a mask
    Vector power = _mm512_maskz_reduce_ps(all, z, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    raise_two(power);
    z = 1 / (_mm512_maskz_scalef_ps(all, power, z) + 1);
  }
  [[gnu::target("avx512f,avx512dq"), gnu::flatten]] static void run(const auto& work) { work(); }
};

/// Gradients fade on their way back through the steps, and many CPUs take a hundred cycles over a subnormal number.
class FlushSubnormals {
 public:
  FlushSubnormals() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
};
#else
struct FlushSubnormals {};
#endif

}  // namespace headroom::kernels::liquid
