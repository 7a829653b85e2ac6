// The only sequential part of the scan: a block carries one tile of a state along an item, in registers, and writes
// it out between chunks. Run from the end, on c and y's gradient, the same recurrence gives the states' gradients.
#pragma once

#include <headroom/kernels/mamba2/chunk.cuh>

namespace headroom::kernels::mamba2 {

template <class T>
struct StatesShared {
  struct Stage {
    Tile<T> keys, values;
    Steps steps;
  } ring[sizeof(T) == 2 ? 3 : 2];
};

/// The grid is (items * bands * tiles of the state * runs, directions). A run is `run_chunks` long, and starts from
/// zeros: it is a whole item, or one chunk for `scan_carry` to finish.
template <class P, class T = Stored<P>>
__global__ __launch_bounds__(team_threads) void scan_states(const __grid_constant__ Scan scan, int run_chunks,
                                                            const T* d_y, T* d_states) {
  using Shared = StatesShared<T>;
  const Shape& shape = scan.shape;
  const bool forward = blockIdx.y == 0;
  const int tiles = ceil_div(shape.state, side), gaps = shape.chunks_per_item() - 1;
  const int first_state = blockIdx.x % tiles * side;
  const Band band(shape, blockIdx.x / tiles % shape.bands());
  const unsigned run = blockIdx.x / tiles / shape.bands(), runs = gaps / run_chunks, item = run / runs;
  const int first = run % runs * run_chunks;
  const auto chunk_at = [&](int i) { return Chunk{shape, item, forward ? first + i : gaps - first - i}; };
  const T* mixed = static_cast<const T*>(scan.mixed);

  Strip state{};
  pipeline<P>(
      shared_as<Shared>().ring, run_chunks, [] {},
      [&](int i, Shared::Stage& stage) {
        const Chunk chunk = chunk_at(i);
        stage.keys.fetch(chunk.keys(mixed, shape.mixed(), forward ? Key::b : Key::c, first_state));
        stage.values.fetch(chunk.values(forward ? mixed : d_y, forward ? shape.mixed() : shape.inner(), band));
        fetch(stage.steps, scan.steps[chunk.of_head(band.head)]);
      },
      [&](int i, const Shared::Stage& stage) {
        const Steps& steps = stage.steps;
        const float kept = whole_decay(steps);
        Strip keys = widen(strip_of<Read::transposed>(stage.keys));
        if (forward) {
          weigh_writers(keys, steps);
        } else {
          each_place([&](Place at) { at.of(keys) *= decay_until(at.of_column(steps.log2_decay)); });
        }
        each_place([&](Place at) { at.of(state) *= kept; });
        add_product<P>(state, narrow<T>(keys), stage.values);
        T* states = forward ? static_cast<T*>(scan.states) : d_states;
        write(chunk_at(i).state(states, forward ? Edge::after : Edge::before, band, first_state), state);
      });
}

}  // namespace headroom::kernels::mamba2
