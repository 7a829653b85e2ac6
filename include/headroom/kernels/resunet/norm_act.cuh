// Instance norm, the residual and PReLU in one pass, from the moments that the convolution left.
// The backward pass remakes the activation, once for its sums and once for its gradients.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/resunet/launchers.hpp>

namespace headroom::kernels::resunet {

inline constexpr int norm_threads = 256;
using Channels = Pack<float, channel_group>;

/// A thread keeps to one group of channels of one item. A block is [voxels][groups].
struct NormThread {
  int channel;
  Index item, first_voxel, voxel_step;
  Channels mean, scale;
  float slope;

  __device__ NormThread(const NormAct& p, int blocks_per_item)
      : channel((blockIdx.y * blockDim.x + threadIdx.x) * channel_group),
        item(blockIdx.x / blocks_per_item),
        first_voxel(channel < p.channels ? blockIdx.x % blocks_per_item * blockDim.y + threadIdx.y : p.voxels),
        voxel_step(blocks_per_item * blockDim.y),
        slope(*p.slope) {
    if (channel >= p.channels) return;
    constexpr float epsilon = 1e-5F;
    const double* moments = p.moments + 2 * (item * p.channels + channel);
    const double share = 1.0 / p.voxels;
#pragma unroll
    for (int c = 0; c < channel_group; ++c) {
      const double average = moments[2 * c] * share;
      const float variance = moments[2 * c + 1] * share - average * average;
      mean[c] = average;
      scale[c] = rsqrtf((variance < 0 ? 0 : variance) + epsilon);
    }
  }

  /// Calls `visit(offset, normed, activation, gradient)` for each of this thread's voxels. Loads come first, several
  /// at a time, since the compiler cannot move them past a store that may overwrite them.
  template <class T, class Visitor>
  __device__ void for_each(const NormAct& p, const void* gradient, Visitor visit) const {
    using Stored = Pack<T, channel_group>;
    constexpr int at_once = 4 / sizeof(T);
    const auto read = [](const void* from, Index offset) {
      return from == nullptr ? Stored{} : *reinterpret_cast<const Stored*>(static_cast<const T*>(from) + offset);
    };
    for (Index voxel = first_voxel; voxel < p.voxels; voxel += at_once * voxel_step) {
      Stored inputs[at_once], skips[at_once], gradients[at_once];
      const auto offset = [&](int i) { return (item * p.voxels + voxel + i * voxel_step) * p.channels + channel; };
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if (voxel + i * voxel_step >= p.voxels) break;
        inputs[i] = read(p.input, offset(i));
        skips[i] = read(p.skip, offset(i));
        gradients[i] = read(gradient, offset(i));
      }
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if (voxel + i * voxel_step >= p.voxels) break;
        Channels normed = convert<float>(inputs[i]), activation = convert<float>(skips[i]);
#pragma unroll
        for (int c = 0; c < channel_group; ++c) {
          normed[c] = __fmul_rn(normed[c] - mean[c], scale[c]);  // not fused, so that every pass sees the same sign
          activation[c] += normed[c];
        }
        visit(offset(i), normed, activation, convert<float>(gradients[i]));
      }
    }
  }

  [[nodiscard]] __device__ float gain(float activation) const { return activation > 0 ? 1 : slope; }
};

template <class T>
__global__ void __launch_bounds__(norm_threads) norm_act_kernel(NormAct p, int blocks_per_item, T* output) {
  const NormThread thread(p, blocks_per_item);
  thread.for_each<T>(p, nullptr, [&](Index offset, const Channels&, Channels activation, const Channels&) {
#pragma unroll
    for (float& value : activation.values) value *= thread.gain(value);
    store(output + offset, activation);
  });
}

template <class T>
__global__ void __launch_bounds__(norm_threads) norm_sums_kernel(NormAct p, int blocks_per_item, NormActGradients g) {
  const NormThread thread(p, blocks_per_item);
  Channels sums[3]{};
  thread.for_each<T>(p, g.output, [&](Index, const Channels& normed, const Channels& activation, const Channels& from) {
#pragma unroll
    for (int c = 0; c < channel_group; ++c) {
      const float gradient = from[c] * thread.gain(activation[c]);
      sums[0][c] += gradient;
      sums[1][c] += gradient * normed[c];
      sums[2][c] += from[c] * fminf(activation[c], 0);
    }
  });

  __shared__ Channels block[3][norm_threads];
  const int index = threadIdx.y * blockDim.x + threadIdx.x, width = blockDim.x * channel_group;
#pragma unroll
  for (int kind = 0; kind < 3; ++kind) block[kind][index] = sums[kind];
  __syncthreads();
  for (int i = index; i < 3 * width; i += blockDim.x * blockDim.y) {
    const int kind = i / width, within = i % width, channel = blockIdx.y * width + within;
    if (channel >= p.channels) continue;
    float total = 0;
    for (int y = 0; y < blockDim.y; ++y) total += block[kind][y * blockDim.x + within / 8][within % 8];
    atomicAdd(g.sums + (kind * p.items + thread.item) * p.channels + channel, double{total});
  }
}

template <class T>
__global__ void __launch_bounds__(norm_threads)
    norm_gradient_kernel(NormAct p, int blocks_per_item, NormActGradients g) {
  const NormThread thread(p, blocks_per_item);
  if (thread.channel >= p.channels) return;
  Channels means[2];
#pragma unroll
  for (int i = 0; i < 2 * channel_group; ++i) {
    const double sum = g.sums[(i / 8 * p.items + thread.item) * p.channels + thread.channel + i % 8];
    means[i / 8][i % 8] = static_cast<float>(sum) / p.voxels;
  }
  thread.for_each<T>(p, g.output, [&](Index offset, const Channels& normed, const Channels& activation, Channels skip) {
    Channels input;
#pragma unroll
    for (int c = 0; c < channel_group; ++c) {
      skip[c] *= thread.gain(activation[c]);
      input[c] = thread.scale[c] * (skip[c] - means[0][c] - normed[c] * means[1][c]);
    }
    store(static_cast<T*>(g.input) + offset, input);
    if (g.skip != nullptr) store(static_cast<T*>(g.skip) + offset, skip);
  });
}

template <class Last, class Argument>
void launch_norm(void (*kernel)(NormAct, int, Last), const Launch& on, const NormAct& problem, const Argument& last) {
  const int groups = problem.channels / channel_group, across = std::min(groups, norm_threads);
  const dim3 threads(across, norm_threads / across);
  const int resident = resident_blocks(kernel, on, norm_threads);
  // One full wave, unless there are many items.
  const Index blocks_per_item = std::clamp<Index>(resident / problem.items, 1, ceil_div(problem.voxels, 4 * threads.y));
  launch(kernel, on, {dim3(blocks_per_item * problem.items, ceil_div(groups, across)), threads}, problem,
         blocks_per_item, last);
}

void norm_act(const Launch& on, const NormAct& problem, void* output) {
  with_type(problem.type, [&]<class T>() { launch_norm(norm_act_kernel<T>, on, problem, output); });
}

void norm_act_backward(const Launch& on, const NormAct& problem, const NormActGradients& gradients) {
  with_type(problem.type, [&]<class T>() {
    launch_norm(norm_sums_kernel<T>, on, problem, gradients);
    launch_norm(norm_gradient_kernel<T>, on, problem, gradients);
  });
}

}  // namespace headroom::kernels::resunet
