// Periodic trilinear doubling. On each axis, fine positions 2i + 1 and 2i + 2 lie a quarter and three quarters of the
// way from coarse position i to the next. A thread has one group of channels at one coarse voxel.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/resunet/launchers.hpp>

namespace headroom::kernels::resunet {

inline constexpr int upsample_threads = 256;

struct CoarseVoxel {
  Index item;
  int at[3], channel;

  __device__ explicit CoarseVoxel(const Upsampling& p) {
    item = Index{blockIdx.x} * upsample_threads + threadIdx.x;
    channel = take_axis(item, p.channels / channel_group) * channel_group;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) at[axis] = take_axis(item, p.coarse[axis]);
  }

  /// Of a position on `grid`, for this item and these channels.
  [[nodiscard]] __device__ Index offset(const Upsampling& p, const Grid& grid, int x, int y, int z) const {
    return (((item * grid[0] + x) * grid[1] + y) * grid[2] + z) * p.channels + channel;
  }
  [[nodiscard]] __device__ int coarse(const Upsampling& p, int axis, int step) const {
    return at[axis] + step < p.coarse[axis] ? at[axis] + step : 0;
  }
  /// The position `step` after twice this one, or -1 where an odd grid has cut it off.
  [[nodiscard]] __device__ int fine(const Upsampling& p, int axis, int step) const {
    const int period = 2 * p.coarse[axis], position = 2 * at[axis] + step;
    const int wrapped = position < 0 ? position + period : position < period ? position : position - period;
    return wrapped < p.fine[axis] ? wrapped : -1;
  }
};

template <class T>
__global__ void __launch_bounds__(upsample_threads) upsample_kernel(Upsampling p, const T* coarse, T* fine) {
  const CoarseVoxel voxel(p);
  if (voxel.item >= p.items) return;
  Pack<float, channel_group> corners[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    corners[i] = load<channel_group>(coarse + voxel.offset(p, p.coarse, voxel.coarse(p, 0, i / 4),
                                                           voxel.coarse(p, 1, i / 2 % 2), voxel.coarse(p, 2, i % 2)));
  }
#pragma unroll
  for (int bit = 1; bit < 8; bit *= 2) {
#pragma unroll
    for (int i = 0; i < 8 * channel_group; ++i) {
      if ((i / 8 & bit) != 0) continue;
      float &low = corners[i / 8][i % 8], &high = corners[i / 8 + bit][i % 8];
      const float quarter = (high - low) / 4;
      low += quarter;
      high -= quarter;
    }
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int x = voxel.fine(p, 0, 1 + i / 4), y = voxel.fine(p, 1, 1 + i / 2 % 2), z = voxel.fine(p, 2, 1 + i % 2);
    if ((x | y | z) >= 0) store(fine + voxel.offset(p, p.fine, x, y, z), corners[i]);
  }
}

template <class T>
__global__ void __launch_bounds__(upsample_threads) upsample_backward_kernel(Upsampling p, const T* fine, T* coarse) {
  const CoarseVoxel voxel(p);
  if (voxel.item >= p.items) return;
  const auto weight = [](int step) { return step == 0 || step == 1 ? 0.75F : 0.25F; };
  Pack<float, channel_group> sum{};
#pragma unroll 1
  for (int dx = -1; dx < 3; ++dx) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int dy = i / 4 - 1, dz = i % 4 - 1;
      const int x = voxel.fine(p, 0, dx), y = voxel.fine(p, 1, dy), z = voxel.fine(p, 2, dz);
      // A cut position is read at 0 with no weight, so that no branch keeps the loads apart.
      const float share = (x | y | z) < 0 ? 0 : weight(dx) * weight(dy) * weight(dz);
      const auto value = load<channel_group>(fine + voxel.offset(p, p.fine, max(x, 0), max(y, 0), max(z, 0)));
#pragma unroll
      for (int c = 0; c < channel_group; ++c) sum[c] += share * value[c];
    }
  }
  store(coarse + voxel.offset(p, p.coarse, voxel.at[0], voxel.at[1], voxel.at[2]), sum);
}

inline Blocks upsample_blocks(const Upsampling& p) {
  const Index threads = p.items * p.coarse[0] * p.coarse[1] * p.coarse[2] * (p.channels / channel_group);
  return {unsigned(ceil_div(threads, upsample_threads)), upsample_threads};
}

void upsample(const Launch& on, const Upsampling& p, const void* coarse, void* fine) {
  with_type(p.type, [&]<class T>() { launch(upsample_kernel<T>, on, upsample_blocks(p), p, coarse, fine); });
}

void upsample_backward(const Launch& on, const Upsampling& p, const void* fine, void* coarse) {
  with_type(p.type, [&]<class T>() { launch(upsample_backward_kernel<T>, on, upsample_blocks(p), p, fine, coarse); });
}

}  // namespace headroom::kernels::resunet
