// How the convolutions see a volume. They name its axes column, row and plane, in whichever order wastes least, and
// work on slabs: part of one plane with its halo, gathered into shared memory with wrapped indices.
#pragma once

#include <headroom/kernels/resunet/launchers.hpp>
#include <headroom/kernels/ring.cuh>
#include <headroom/kernels/warpgroup.cuh>

#include <limits>

namespace headroom::kernels::resunet {

inline constexpr int slab_channels = 32;

struct Axes {
  int column, row, plane;
};

/// The first is kept in a tie, as its columns are contiguous.
inline constexpr std::array<Axes, 6> axis_orders{{{2, 1, 0}, {2, 0, 1}, {1, 2, 0}, {0, 2, 1}, {1, 0, 2}, {0, 1, 2}}};

inline Axes along(const Axes& order, const Grid& values) {
  return {values[order.column], values[order.row], values[order.plane]};
}

inline Axes tap_strides(const Axes& order, int kernel) { return along(order, {kernel * kernel, kernel, 1}); }

/// The output of a convolution with stride 2 is addressed on the input's grid, where it has the even positions.
struct Volume {
  Index item_stride, column_stride, row_stride, plane_stride;
  int channels;
  int spread;  // 1 if it has only the even positions

  Volume(const Convolution& problem, const Axes& order, int used_channels, int stride)
      : channels(round_up(used_channels, channel_group)), spread(stride - 1) {
    std::array<Index, 3> strides{};
    item_stride = channels;
    for (int axis = 2; axis >= 0; --axis) {
      strides[axis] = item_stride;
      item_stride *= ceil_div(problem.grid[axis], stride);
    }
    column_stride = strides[order.column];
    row_stride = strides[order.row];
    plane_stride = strides[order.plane];
  }

  [[nodiscard]] __device__ Index offset(int item, int column, int plane) const {
    return item * item_stride + (column >> spread) * column_stride + (plane >> spread) * plane_stride;
  }
};

/// Tiles and steps are counted in 32 bits, as a division in 64 would be a call, across which no product can run.
inline int counted(Index count) {
  if (count < std::numeric_limits<int>::max() / 2) return static_cast<int>(count);
  throw std::runtime_error("the tuned convolution has too many tiles for 32-bit indexing");
}

__device__ __forceinline__ int wrapped(int index, int extent) {
#pragma unroll 1
  while (index < 0) index += extent;
#pragma unroll 1
  while (index >= extent) index -= extent;
  return index;
}

struct Corner {
  int item, column, row, plane, channel;
};

/// A warp starts to copy `rows` x `Columns` voxels of 32 channels, with zeros for what the volume lacks. They become
/// [row][column] of lines, and `to` is where the first voxel's channel group `threadIdx.x % 4` would go, unswizzled.
template <int Columns, int Groups>
__device__ __forceinline__ void copy_slab(unsigned to, const void* data, const Volume volume, const Axes extent,
                                          const Corner& corner, int rows, bool wraps) {
  constexpr int passes = ceil_div(Columns, 8), line = Lines<Groups>::bytes;
  const int across = threadIdx.x % 32 / 4, channel = corner.channel + threadIdx.x % 4 * channel_group;
  const auto place = [&](int index, int limit) { return wraps ? wrapped(index, limit) : index; };
  const auto has = [&](unsigned index, unsigned limit) { return index < limit && (index & volume.spread) == 0; };
  const int plane = place(corner.plane, extent.plane);
  const F16* from[passes];
  int live_rows[passes];
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    const int column = place(corner.column + 8 * pass + across, extent.column);
    from[pass] = static_cast<const F16*>(data) + volume.offset(corner.item, column, plane) + channel;
    const bool live = channel < volume.channels && has(column, extent.column) && has(plane, extent.plane);
    live_rows[pass] = live ? extent.row : 0;
  }
  const int period = wraps ? extent.row : 0;
  int row = place(corner.row, extent.row);
  to += across * line;
#pragma unroll 4
  for (int done = 0; done < rows; ++done, to += Columns * line) {
    const Index offset = (row >> volume.spread) * volume.row_stride;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {  // 8 lines on, the swizzle is the same
      if (8 * pass + 8 > Columns && 8 * pass + across >= Columns) break;
      copy_async(Lines<Groups>::swizzled(to) + 8 * line * pass, from[pass] + offset, has(row, live_rows[pass]));
    }
    if (++row == period) row = 0;
  }
}

/// Use: with_conv_types(on, problem, [&]<class T, int Kernel, bool Hopper>() { ... });
template <class Visitor>
void with_conv_types(const Launch& on, const Convolution& problem, Visitor visit) {
  const auto with_kernel = [&]<class T, bool Hopper>() {
    if (problem.kernel == 1) return visit.template operator()<T, 1, Hopper>();
    if (problem.kernel == 3) return visit.template operator()<T, 3, Hopper>();
    if (problem.kernel == 5) return visit.template operator()<T, 5, Hopper>();
    visit.template operator()<T, widest_kernel, Hopper>();
  };
  with_16_bits(problem.type, [&]<class T>() {
    on.hopper ? with_kernel.template operator()<T, true>() : with_kernel.template operator()<T, false>();
  });
}

}  // namespace headroom::kernels::resunet
