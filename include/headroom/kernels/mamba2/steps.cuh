// Step sizes and decays from the projected dt. A warp takes one head in one chunk, and a lane two steps.
#pragma once

#include <headroom/kernels/mamba2/chunk.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int step_warps = 4;

/// The sum over the lanes below this one, or above it.
template <bool Below>
__device__ __forceinline__ float sum_of_others(float value) {
  const auto from = [](float own, int distance) {
    const int source = Below ? lane() - distance : lane() + distance;
    const float other = __shfl_sync(all_lanes, own, source);
    return source >= 0 && source < 32 ? other : 0;
  };
  value = from(value, 1);
  unrolled<5>([&](int i) { value += from(value, 1 << i); });
  return value;
}

template <class W>
struct HeadInChunk {
  const Shape& shape;
  const HeadWeights& weights;
  Index index = Index{blockIdx.x} * step_warps + threadIdx.x / 32;
  int head = index % shape.heads;
  Chunk chunk = Chunk::numbered(shape, index / shape.heads);

  __device__ bool exists() const { return chunk.item < shape.items; }
  __device__ float weight(const void* of) const { return static_cast<const W*>(of)[head]; }
  __device__ float rate() const { return -expf(weight(weights.a_log)); }
  __device__ bool has(int odd) const { return 2 * lane() + odd < chunk.rows(); }
  /// In the projected rows.
  __device__ Index dt(int odd) const {
    return (chunk.first_row() + 2 * lane() + odd) * shape.pitch() + shape.inner() + shape.mixed() + head;
  }
};

template <class T, class W>
__global__ void steps_forward(const __grid_constant__ Shape shape, const __grid_constant__ HeadWeights weights,
                              const T* projected, Steps* all_steps) {
  const HeadInChunk<W> own{shape, weights};
  if (!own.exists()) return;
  Pack<float, 2> size{};
  unrolled<2>([&](int odd) {
    if (!own.has(odd)) return;
    const float dt = static_cast<float>(projected[own.dt(odd)]) + own.weight(weights.dt_bias);
    size[odd] = fmaxf(dt, 0) + log1pf(expf(-fabsf(dt)));
  });
  const float rate = own.rate() * log2_e, first = sum_of_others<true>(size[0] + size[1]) + size[0];
  Steps& steps = all_steps[own.index];
  store(steps.size + 2 * lane(), size);
  store(steps.log2_decay + 2 * lane(), Pack<float, 2>{rate * first, rate * (first + size[1])});
  if (lane() == 0) store(&steps.skip, Pack<float, 4>{own.weight(weights.skip)});  // the padding is copied too
}

/// A step's decay scales every path that starts before it, and ends at it or later.
template <class T, class W>
__global__ void steps_gradients(const __grid_constant__ Shape shape, const __grid_constant__ HeadWeights weights,
                                const Steps* all_steps, const StepSums* all_sums, int passes, T* d_projected,
                                HeadParts parts) {
  const HeadInChunk<W> own{shape, weights};
  if (!own.exists()) return;
  Pack<float, 2> ending{}, starting{}, leaving{}, undecayed{};
  float across = 0, d_skip = 0;
  for (int pass = 0; pass < passes; ++pass) {
    for (int band = 0; band < shape.bands_per_head(); ++band) {
      const StepSums& sums =
          all_sums[(pass * shape.chunks() * shape.heads + own.index) * shape.bands_per_head() + band];
      const auto gather = [](Pack<float, 2>& into, const float* vector) {
        const Pack<float, 2> two = load<2>(vector + 2 * lane());
        unrolled<2>([&](int odd) { into[odd] += two[odd]; });
      };
      unrolled<4>([&](int warp) {
        gather(ending, sums.by_reader[warp]);
        across += sums.across[0][warp] + sums.across[1][warp];
        d_skip += sums.skip[warp];
      });
      gather(ending, sums.by_state[0]);
      gather(starting, sums.by_writer);
      gather(undecayed, sums.own);
      gather(leaving, sums.by_state[1]);
    }
  }

  const Steps& steps = all_steps[own.index];
  const Pack<float, 2> size = load<2>(steps.size + 2 * lane());
  const float net[2]{ending[0] - size[0] * starting[0], ending[1] - size[1] * starting[1]};
  const float left[2]{size[0] * leaving[0], size[1] * leaving[1]};
  const float both = sum_of_others<false>(net[0] + net[1]) + net[1] + sum_of_others<true>(left[0] + left[1]) +
                     whole_decay(steps) * across;
  const float rate = own.rate();
  float d_bias = 0, d_a_log = 0;
  unrolled<2>([&](int odd) {
    const float through_decay = rate * (both + (odd ? left[0] : net[0]));
    // Softplus has the slope 1 - exp(-its value).
    const float d_dt = (through_decay + starting[odd] + leaving[odd] + undecayed[odd]) * -expm1f(-size[odd]);
    if (own.has(odd)) d_projected[own.dt(odd)] = static_cast<T>(d_dt);
    d_bias += d_dt;
    d_a_log += through_decay * size[odd];
  });
  d_bias = warp_sum(d_bias);
  d_a_log = warp_sum(d_a_log);
  if (lane() > 0) return;
  parts.dt_bias[own.index] = d_bias;
  parts.a_log[own.index] = d_a_log;
  parts.skip[own.index] = d_skip;
}

}  // namespace headroom::kernels::mamba2
