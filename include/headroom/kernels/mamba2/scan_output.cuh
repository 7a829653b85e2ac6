// The scan's output, from the states between chunks. A block takes one chunk and a group of heads, which share c b'.
#pragma once

#include <headroom/kernels/mamba2/chunk.cuh>

namespace headroom::kernels::mamba2 {

template <class T, int Tiles>
union OutputShared {
  static constexpr int blocks_per_multiprocessor = 3;
  struct Stage {
    Tile<T> x, state[Tiles];
    Steps steps;
  } ring[sizeof(T) == 2 ? 3 : 2];
  struct {
    Tile<T> b[Tiles], c[Tiles];
  } keys;
};

/// Covers `Tiles` tiles of the state from `first_state` on, and adds to the passes before. The grid is chunks * groups.
template <class P, int Tiles, class T = Stored<P>, class Shared = OutputShared<T, Tiles>>
__global__ __launch_bounds__(team_threads,
                             Shared::blocks_per_multiprocessor) void scan_output(const __grid_constant__ Scan scan,
                                                                                 int groups, int first_state, T* y) {
  Shared& shared = shared_as<Shared>();
  const Shape& shape = scan.shape;
  const Chunk chunk = Chunk::numbered(shape, blockIdx.x / groups);
  const Group group(shape, blockIdx.x % groups, groups);
  const T *mixed = static_cast<const T*>(scan.mixed), *states = static_cast<const T*>(scan.states);

  fetch_keys(shared.keys.b, chunk, mixed, Key::b, first_state);
  fetch_keys(shared.keys.c, chunk, mixed, Key::c, first_state);
  await_block_copies();
  Operand<T> c[Tiles];
  Strip scores{};  // [reader, writer]
  unrolled<Tiles>([&](int tile) {
    c[tile] = strip_of(shared.keys.c[tile]);
    add_product<P, Read::transposed>(scores, c[tile], shared.keys.b[tile]);
  });
  drop_later_writers(scores);
  meet();

  pipeline<P>(
      shared.ring, group.count, [] {},
      [&](int i, Shared::Stage& stage) {
        const Band band(shape, group.first + i);
        stage.x.fetch(chunk.values(mixed, shape.mixed(), band));
        unrolled<Tiles>([&](int tile) {
          stage.state[tile].fetch(chunk.state(states, Edge::before, band, first_state + tile * side));
        });
        fetch(stage.steps, scan.steps[chunk.of_head(band.head)]);
      },
      [&](int i, const Shared::Stage& stage) {
        Strip sum{};
        if (chunk.position > 0) unrolled<Tiles>([&](int tile) { add_product<P>(sum, c[tile], stage.state[tile]); });
        complete_output<P>(sum, scores, stage.x, stage.steps, first_state == 0 ? stage.steps.skip : 0);
        write(chunk.values(y, shape.inner(), Band(shape, group.first + i)), sum, first_state > 0);
      });
}

}  // namespace headroom::kernels::mamba2
