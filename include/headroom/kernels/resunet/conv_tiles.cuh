// How a convolution's output is cut into tiles of 64 channels x (8 columns x some rows), and a tile's sum into stages.
#pragma once

#include <headroom/kernels/resunet/pack_filter.cuh>

namespace headroom::kernels::resunet {

inline constexpr int tile_columns = 8;

/// One slab of the input, with its part of the filter.
struct Stage {
  int plane, part, channel;
  int halves;  // of 16 channels each
  const char* factors;
};

struct ConvTiles {
  Axes extent, tiles;
  int count, rows, plane_step;
  bool periodic, writes_float;
  Volume from[2], to;
  FilterLayout layout;
  const void* input[2];
  const char* factors;
  const float *input_peak, *filter_peak;
  Destination output;

  /// Visits this block's tiles. A corner's `channel` counts in 64s. Blocks that run together take neighbouring planes,
  /// and so share their input.
  template <class Visitor>
  __device__ __forceinline__ void for_each_tile(Visitor visit) const {
    for (unsigned tile = blockIdx.x; tile < count; tile += gridDim.x) {
      unsigned rest = tile;
      Corner corner;
      corner.channel = take_axis(rest, layout.output_tiles());
      corner.plane = take_axis(rest, tiles.plane) * plane_step;
      corner.column = take_axis(rest, tiles.column) * tile_columns;
      corner.row = take_axis(rest, tiles.row) * rows;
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
      if (plane < 0 || plane >= extent.plane || (plane & from[0].spread) != 0) continue;
      const char* first = factors + (corner.channel * layout.planes() + tap) * layout.chunks() * slab_bytes;
#pragma unroll 1
      for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
        const int part = chunk >= layout.first_chunks(),
                  channel = (chunk - part * layout.first_chunks()) * slab_channels;
        visit(Stage{plane, part, channel, layout.inputs[part] - channel > 16 ? 2 : 1, first + chunk * slab_bytes});
      }
    }
  }
};

}  // namespace headroom::kernels::resunet
