// The whole forward scan in one kernel, for batches whose heads fill the card. A block follows one band along an item,
// and its state never leaves the chip. One team makes a chunk's output while the other makes the next state.
#pragma once

#include <headroom/kernels/mamba2/chunk.cuh>

namespace headroom::kernels::mamba2 {

template <class T, int Tiles>
struct SequenceShared {
  struct Stage {
    Tile<T> x, b[Tiles], c[Tiles];
    Steps steps;
  } ring[2];
  Tile<T> state[Tiles];  // transposed
};

inline constexpr int sequence_threads = 2 * team_threads;

template <class P, int Tiles>
struct SequenceBlock {
  using T = Stored<P>;
  using Shared = SequenceShared<T, Tiles>;
  using Stage = Shared::Stage;

  const Scan& scan;
  const Shape& shape = scan.shape;
  Shared& shared = shared_as<Shared>();
  Band band{shape, static_cast<int>(blockIdx.x % shape.bands())};
  unsigned item = blockIdx.x / shape.bands();

  __device__ bool is_last(int position) const { return position + 1 == shape.chunks_per_item(); }
  __device__ static void release_state() { asm volatile("barrier.arrive 1, %0;" ::"n"(sequence_threads) : "memory"); }
  __device__ static void acquire_state() { asm volatile("barrier.sync 1, %0;" ::"n"(sequence_threads) : "memory"); }

  __device__ __forceinline__ void make_output(T* y) const {
    pipeline<T>(  // this team has no copies to publish
        shared.ring, shape.chunks_per_item(), [] {}, [](int, Stage&) {},
        [&](int position, const Stage& stage) {
          Strip scores, sum{};
          unrolled<Tiles>([&](int tile) {
            const Operand<T> c = strip_of(stage.c[tile]);
            add_product<P, Read::transposed>(scores, c, stage.b[tile], tile == 0);
            if (position > 0) add_product<P, Read::transposed>(sum, c, shared.state[tile]);
          });
          if (!is_last(position)) release_state();
          drop_later_writers(scores);
          complete_output<P>(sum, scores, stage.x, stage.steps, stage.steps.skip);
          write(Chunk{shape, item, position}.values(y, shape.inner(), band), sum);
        });
  }

  __device__ __forceinline__ void carry_state() const {
    const T* mixed = static_cast<const T*>(scan.mixed);
    Strip state[Tiles]{};
    pipeline<P>(
        shared.ring, shape.chunks_per_item(), [] {},
        [&](int position, Stage& stage) {
          const Chunk chunk{shape, item, position};
          stage.x.fetch(chunk.values(mixed, shape.mixed(), band));
          fetch_keys(stage.b, chunk, mixed, Key::b, 0);
          fetch_keys(stage.c, chunk, mixed, Key::c, 0);
          fetch(stage.steps, scan.steps[chunk.of_head(band.head)]);
        },
        [&](int position, const Stage& stage) {
          if (is_last(position)) return;
          Strip x = widen(strip_of<Read::transposed>(stage.x));
          weigh_writers(x, stage.steps);
          const Operand<T> written = narrow<T>(x);
          const float kept = whole_decay(stage.steps);
          unrolled<Tiles>([&](int tile) {
            each_place([&](Place at) { at.of(state[tile]) *= kept; });
            add_product<P>(state[tile], written, stage.b[tile]);
          });
          acquire_state();
          unrolled<Tiles>([&](int tile) { write(shared.state[tile], state[tile]); });
        });
  }
};

/// The state is at most `Tiles` tiles. The grid is items * bands.
template <class P, int Tiles>
__global__ __launch_bounds__(sequence_threads,
                             on_hopper<P> ? 2 : 3 - Tiles) void scan_sequence(const __grid_constant__ Scan scan,
                                                                              Stored<P>* y) {
  const SequenceBlock<P, Tiles> block{scan};
  team() == 0 ? block.make_output(y) : block.carry_state();
}

}  // namespace headroom::kernels::mamba2
