// Turns what each chunk alone adds to a state into the states between chunks, in place. It serves small batches of
// long items, whose few tiles would leave most of the card idle while they went through their products one by one.
#pragma once

#include <headroom/kernels/mamba2/chunk.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int carry_threads = 64, carry_elements = 4;

/// The grid is (an item's state / a block's elements, directions, items).
template <class T>
__global__ __launch_bounds__(carry_threads) void scan_carry(const __grid_constant__ Scan scan, T* d_states) {
  constexpr int at_once = 16;  // loads in flight
  const Shape& shape = scan.shape;
  const bool forward = blockIdx.y == 0;
  const int gaps = shape.chunks_per_item() - 1;
  const Index pitch = Index{shape.state} * shape.inner();
  const Index element = (Index{blockIdx.x} * carry_threads + threadIdx.x) * carry_elements;
  if (element >= pitch) return;
  const int head = element / (shape.state * shape.head_dim);
  T* states = (forward ? static_cast<T*>(scan.states) : d_states) + Index{blockIdx.z} * gaps * pitch + element;
  const auto place = [&](int i) { return states + (forward ? i : gaps - 1 - i) * pitch; };

  Pack<float, carry_elements> state{};
  for (int first = 0; first < gaps; first += at_once) {
    Pack<float, carry_elements> added[at_once];
    float kept[at_once];
    unrolled<at_once>([&](int ahead) {
      const int i = min(first + ahead, gaps - 1);
      added[ahead] = load<carry_elements>(place(i));
      kept[ahead] = whole_decay(scan.steps[Chunk{shape, blockIdx.z, forward ? i : gaps - i}.of_head(head)]);
    });
    unrolled<at_once>([&](int ahead) {
      unrolled<carry_elements>([&](int i) { state[i] = state[i] * kept[ahead] + added[ahead][i]; });
      if (first + ahead < gaps) store(place(first + ahead), state);
    });
  }
}

}  // namespace headroom::kernels::mamba2
