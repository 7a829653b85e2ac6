// The gradient of a table of synapses, summed in a fixed order.
#pragma once

#include <headroom/kernels/liquid/lanes.cuh>

namespace headroom::kernels::liquid {

/// A thread holds this many sources of one unit. A block has 32 units, and as many warps, which share out its rows.
inline constexpr int summed_sources = 8;

template <bool Whole>
__device__ __forceinline__ void add_rows(Synapse (&sums)[summed_sources], const Uses& uses, Index first_row,
                                         Index end_row, int first_source, int unit) {
  const auto& [table, rows, inputs, adjoints] = uses;
  Synapse synapses[summed_sources];
#pragma unroll
  for (int i = 0; i < summed_sources; ++i) synapses[i] = table.at(min(first_source + i, table.sources - 1), unit);

  constexpr int together = 4;  // rows whose loads are in flight at once
  const Index input_stride = Index{summed_sources} * table.sources,
              adjoint_stride = Index{summed_sources} * table.units;
  const float* input = inputs + first_row * table.sources + first_source;
  const Fraction* adjoint = adjoints + first_row * table.units + unit;
  for (Index left = end_row - first_row; left > 0; left -= together * summed_sources) {
    Pack<float, summed_sources> values[together]{};
    Fraction pulls[together]{};
#pragma unroll
    for (int k = 0; k < together; ++k, input += input_stride, adjoint += adjoint_stride) {
      if (left <= k * summed_sources) continue;
      pulls[k] = *adjoint;
      if constexpr (Whole) {
        values[k] = load<summed_sources>(input);
      } else {
#pragma unroll
        for (int i = 0; i < summed_sources; ++i) {
          if (first_source + i < table.sources) values[k][i] = input[i];
        }
      }
    }
#pragma unroll
    for (int k = 0; k < together; ++k) {
#pragma unroll
      for (int i = 0; i < summed_sources; ++i)
        Uses::add<SpecialFunctions>(sums[i], synapses[i], values[k][i], pulls[k]);
    }
  }
}

/// Grid: sources, units and parts, flattened, so that blocks that read the same rows run together.
__global__ __launch_bounds__(32 * summed_sources, 2) void sum_uses(const __grid_constant__ Uses uses,
                                                                   PartialSums into) {
  __shared__ Synapse of_warp[summed_sources][summed_sources][32];
  const int sources = uses.table.sources, units = uses.table.units, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const unsigned source_tiles = ceil_div(sources, summed_sources), unit_tiles = ceil_div(units, 32);
  const int first_source = blockIdx.x % source_tiles * summed_sources;
  const int unit = blockIdx.x / source_tiles % unit_tiles * 32 + lane;
  const Index part = blockIdx.x / source_tiles / unit_tiles;
  const Index first_row = uses.rows * part / into.parts + warp, end_row = uses.rows * (part + 1) / into.parts;

  Synapse sums[summed_sources]{};
  if (sources % summed_sources == 0 && aligned(uses.inputs)) {
    add_rows<true>(sums, uses, first_row, end_row, first_source, min(unit, units - 1));
  } else {
    add_rows<false>(sums, uses, first_row, end_row, first_source, min(unit, units - 1));
  }
#pragma unroll
  for (int i = 0; i < summed_sources; ++i) of_warp[warp][i][lane] = sums[i];
  __syncthreads();

  Synapse sum{};
  for (const auto& other : of_warp) sum = sum + other[warp][lane];
  if (first_source + warp < sources && unit < units) {
    into.sums[(part * sources + first_source + warp) * units + unit] = sum;
  }
}

}  // namespace headroom::kernels::liquid
