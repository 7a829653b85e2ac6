// How a convolution's output is cut into tiles of 64 channels x (8 columns x some rows), and a tile's sum into stages.
#pragma once

#include <headroom/kernels/resunet/pack_filter.cuh>

namespace headroom::kernels::resunet {

inline constexpr int tile_columns = 8;

/// One slab of the input, with its part of the filter.
struct Stage {
  int plane, channel;
  int halves;  // of 16 channels each
  const char* factors;
};

struct ConvTiles {
  Axes extent, tiles;
  int count, rows, plane_step;
  bool periodic, writes_float;
  Volume from, to;
  FilterLayout layout;
  Operand input;
  const char* factors;
  const float* filter_peak;
  Destination output;

  /// Visits this block's tiles. A corner's `channel` counts in 64s. Blocks that run together take neighbouring planes,
  /// and so share their input.
  template <class Visitor>
  __device__ __forceinline__ void for_each_tile(Visitor visit) const {
    for (unsigned tile = blockIdx.x; tile < count; tile += gridDim.x) {
      unsigned rest = tile;
      const auto take = [&](unsigned choices) {
        const int index = rest % choices;
        rest /= choices;
        return index;
      };
      Corner corner;
      corner.channel = take(layout.output_tiles());
      corner.plane = take(tiles.plane) * plane_step;
      corner.column = take(tiles.column) * tile_columns;
      corner.row = take(tiles.row) * rows;
      corner.item = rest;
      visit(corner);
    }
  }

  /// Leaves out the planes that hold only zeros.
  template <class Visitor>
  __device__ __forceinline__ void for_each_stage(const Corner& corner, Visitor visit) const {
    const Index slab_bytes = layout.factors_per_slab() * factor_bytes;
#pragma unroll 1
    for (int tap = 0; tap < layout.planes(); ++tap) {
      int plane = corner.plane + tap - layout.kernel / 2;
      if (periodic) plane = wrapped(plane, extent.plane);
      if (plane < 0 || plane >= extent.plane || (plane & from.spread) != 0) continue;
      const char* part = factors + (corner.channel * layout.planes() + tap) * layout.chunks() * slab_bytes;
#pragma unroll 1
      for (int channel = 0; channel < layout.inputs; channel += slab_channels, part += slab_bytes) {
        visit(Stage{plane, channel, layout.inputs - channel > 16 ? 2 : 1, part});
      }
    }
  }
};

}  // namespace headroom::kernels::resunet
