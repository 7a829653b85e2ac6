// Independent steps of a pass, with the synapses read from memory. It takes any size on any card.
#pragma once

#include <headroom/kernels/liquid/lanes.cuh>

namespace headroom::kernels::liquid {

/// A unit's lanes share out its sources, and use each synapse for as many samples. Each lane then finishes one.
inline constexpr int streamed_lanes = 8, streamed_threads = 128, streamed_units = streamed_threads / streamed_lanes;

template <class Pass, int Samples>
__device__ __forceinline__ Fraction stream_sources(const Pass& pass, const typename Pass::Step& step, Index first,
                                                   int unit, float potential) {
  const int lane = threadIdx.x % streamed_lanes;
  const typename Pass::Input* inputs[Samples];
  float potentials[Samples];
  Fraction sums[Samples]{}, mine{};
#pragma unroll
  for (int s = 0; s < Samples; ++s) {
    inputs[s] = step.inputs(min(first + s, pass.sizes.batch - 1));
    potentials[s] = Pass::reversed ? __shfl_sync(all_lanes, potential, s, streamed_lanes) : 0;
  }
#pragma unroll(Samples > 2 ? 2 : 8)
  for (int source = lane; source < pass.table.sources; source += streamed_lanes) {
    const Synapse synapse = synapse_of(pass, source, unit);
#pragma unroll
    for (int s = 0; s < Samples; ++s) {
      Pass::template add<SpecialFunctions>(sums[s], synapse, inputs[s][source], potentials[s]);
    }
  }
#pragma unroll
  for (int s = 0; s < Samples; ++s) {
    const Fraction total = sum_lanes<Pass>(sums[s], streamed_lanes);
    if (lane == s) mine = total;
  }
  return mine;
}

/// Grid: x is samples and then steps, and y units.
template <class Pass>
__global__ __launch_bounds__(streamed_threads) void streamed(const __grid_constant__ Pass pass, Index first_step) {
  const auto tiles = static_cast<unsigned>(ceil_div(pass.sizes.batch, streamed_lanes));
  const auto step = pass.at(first_step + blockIdx.x / tiles);
  const Index first = Index{blockIdx.x % tiles} * streamed_lanes, sample = first + threadIdx.x % streamed_lanes;
  const int units = pass.table.units;
  for (int tile = blockIdx.y * streamed_units; tile < units; tile += gridDim.y * streamed_units) {
    const int unit = tile + threadIdx.x / streamed_lanes, read = min(unit, units - 1);
    const bool owner = unit < units && sample < pass.sizes.batch;
    typename Pass::Own own{};
    if (owner) own = step.load(sample * units + unit, unit);
    const Fraction sums = pass.sizes.batch - first > 2
                              ? stream_sources<Pass, streamed_lanes>(pass, step, first, read, own.potential)
                              : stream_sources<Pass, 2>(pass, step, first, read, own.potential);
    if (owner) step.finish(sample * units + unit, own, sums);
  }
}

template <class Pass>
void launch_streamed(const Launch& on, const Pass& pass, Index first_step, Index steps) {
  const dim3 grid(ceil_div(pass.sizes.batch, streamed_lanes) * steps,
                  std::min(ceil_div(pass.table.units, streamed_units), 65535));
  launch(streamed<Pass>, on, {grid, streamed_threads}, pass, first_step);
}

}  // namespace headroom::kernels::liquid
