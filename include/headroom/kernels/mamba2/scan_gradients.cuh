// The scan's gradients, from the states between chunks and their gradients. A block takes one chunk and a group of
// heads, so the sums over heads that b and c need stay in registers. Its three teams work on x, b and c.
#pragma once

#include <headroom/kernels/mamba2/chunk.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int gradient_threads = 3 * team_threads;

template <class P, int Tiles, class T = Stored<P>>
struct GradientsShared {
  /// c meets y's gradient and the state before the chunk; b meets x and the gradient of the state after it.
  struct Partners {
    Tile<T> values, state[Tiles];
  };
  struct Stage {
    Partners of[2];  // by Key
    Steps steps;
  };

  Tile<T> keys[2][Tiles];
  Stage ring[on_hopper<P> ? 3 : (portable_shared_bytes - sizeof(keys)) / sizeof(Stage)];
};

/// Sums each of a thread's 16 columns over the warp's rows. Lane i gets columns 2 i and 2 i + 1.
__device__ __forceinline__ Pack<float, 2> sum_over_rows(float (&columns)[16]) {
  unrolled<3>([&](int round) {
    const int kept = 8 >> round, bit = 16 >> round;
    const bool upper = lane() & bit;
    unrolled<8>([&](int i) {
      if (i >= kept) return;
      const float low = columns[i], high = columns[i + kept];
      columns[i] = (upper ? high : low) + __shfl_xor_sync(all_lanes, upper ? low : high, bit);
    });
  });
  return {columns[0], columns[1]};
}

__device__ __forceinline__ void write_row_sums(float* to, const float (&parts)[2]) {
  unrolled<2>([&](int half) {
    const float sum = warp_sum<4>(parts[half]);
    if (lane() % 4 == 0) to[Strip::row(half)] = sum;
  });
}

__device__ __forceinline__ void write_warp_sum(float* to, float part) {
  const float sum = warp_sum(part);
  if (lane() == 0) to[warp_in_team()] = sum;
}

template <class P, int Tiles>
struct GradientsBlock {
  using T = Stored<P>;
  using Shared = GradientsShared<P, Tiles>;
  using Stage = Shared::Stage;
  static constexpr int b = static_cast<int>(Key::b), c = static_cast<int>(Key::c);

  const Scan& scan;
  const ScanGradients& d;
  int first_state;
  const Shape& shape = scan.shape;
  Shared& shared = shared_as<Shared>();
  Chunk chunk = Chunk::numbered(shape, blockIdx.x / d.groups);
  Group group{shape, static_cast<int>(blockIdx.x % d.groups), d.groups};

  __device__ StepSums& sums(int i) const { return d.sums[chunk.index() * shape.bands() + group.first + i]; }
  /// Takes the place of a stage once the heads are done: [writer, reader].
  __device__ Tile<T>& d_scores_tile() const { return shared.ring[0].of[0].values; }

  /// The paths inside the chunk, and x's gradient.
  __device__ __forceinline__ void work_on_x() const {
    Operand<T> held_scores;  // [writer, reader]
    Strip d_scores{};
    float own_score[2]{};  // the diagonal, which `held_scores` leaves out
    pipeline<T>(           // this team has no copies to publish
        shared.ring, group.count,
        [&] {
          Strip scores{};
          unrolled<Tiles>([&](int tile) {
            add_product<P, Read::transposed>(scores, strip_of(shared.keys[b][tile]), shared.keys[c][tile]);
          });
          each_place([&](Place at) {
            if (at.on_diagonal()) own_score[at.half] = at.of(scores);
            if (at.column() <= at.row()) at.of(scores) = 0;
          });
          unrolled<2>([&](int half) { own_score[half] = warp_sum<4>(own_score[half]); });
          held_scores = narrow<T>(scores);
        },
        [](int, Stage&) {},
        [&](int i, const Stage& stage) {
          const Steps& steps = stage.steps;
          const Tile<T>& d_y = stage.of[c].values;
          const float writer[2]{steps.log2_decay[Strip::row(0)], steps.log2_decay[Strip::row(1)]};
          const float size[2]{steps.size[Strip::row(0)], steps.size[Strip::row(1)]};

          Strip paths;
          add_product<P, Read::transposed>(paths, strip_of(stage.of[b].values), d_y, true);
          const Strip scores = widen_anew(held_scores);
          float by_reader[16]{}, by_writer[2]{}, own[2]{};
          each_place([&](Place at) {
            const float decay = decay_between(writer[at.half], at.of_column(steps.log2_decay));
            const float decayed = at.of(paths) * decay, sized = decayed * size[at.half];
            if (at.on_diagonal()) own[at.half] = at.of(paths);
            at.of(d_scores) += sized;
            by_reader[2 * at.block + at.odd] += sized * at.of(scores);
            by_writer[at.half] += decayed * at.of(scores);
            at.of(paths) = at.of(scores) * decay;
          });
          const Operand<T> inside = narrow<T>(paths);
          store(sums(i).by_reader[warp_in_team()] + 2 * lane(), sum_over_rows(by_reader));
          write_row_sums(sums(i).by_writer, by_writer);
          write_row_sums(sums(i).own, {own[0] * own_score[0], own[1] * own_score[1]});
          write_warp_sum(sums(i).skip, first_state == 0 ? own[0] + own[1] : 0);

          Strip d_x;
          unrolled<Tiles>([&](int tile) {
            add_product<P>(d_x, strip_of(shared.keys[b][tile]), stage.of[b].state[tile], tile == 0);
          });
          each_place([&](Place at) { at.of(d_x) *= decay_after(steps, writer[at.half]); });
          add_product<P>(d_x, inside, d_y);
          const Strip direct = widen(strip_of(d_y));
          const float skip = first_state == 0 ? steps.skip : 0;
          each_place([&](Place at) {
            at.of(d_x) = at.of(d_x) * size[at.half] + at.of(direct) * (skip + own_score[at.half] * size[at.half]);
          });
          const Window<T> out = chunk.values(static_cast<T*>(d.mixed), shape.mixed(), Band(shape, group.first + i));
          write(out, d_x, first_state > 0);
        });
    each_place([&](Place at) { at.of(d_scores) = at.column() >= at.row() ? at.of(d_scores) : 0; });
    write(d_scores_tile(), d_scores);
    meet();
  }

  __device__ __forceinline__ void fetch_partners(Key key, int i, Stage& stage) const {
    const bool reads = key == Key::c;
    const Band band(shape, group.first + i);
    auto& partners = stage.of[static_cast<int>(key)];
    const T* values = static_cast<const T*>(reads ? d.y : scan.mixed);
    const T* states = static_cast<const T*>(reads ? scan.states : d.states);
    partners.values.fetch(chunk.values(values, reads ? shape.inner() : shape.mixed(), band));
    unrolled<Tiles>([&](int tile) {
      partners.state[tile].fetch(
          chunk.state(states, reads ? Edge::before : Edge::after, band, first_state + tile * side));
    });
    if (reads) fetch(stage.steps, scan.steps[chunk.of_head(band.head)]);
  }

  /// The paths through states, and the gradient of b or c. These two teams also start all copies.
  __device__ __forceinline__ void work_on(Key key) const {
    const int own = static_cast<int>(key);
    const bool reads = key == Key::c;
    fetch_keys(shared.keys[own], chunk, static_cast<const T*>(scan.mixed), key, first_state);
    Strip d_key[Tiles]{};
    pipeline<P>(
        shared.ring, group.count, [] {}, [&](int i, Stage& stage) { fetch_partners(key, i, stage); },
        [&](int i, const Stage& stage) {
          const Steps& steps = stage.steps;
          float decay[2], weight[2], by_state[2]{};
          unrolled<2>([&](int half) {
            const int step = Strip::row(half);
            decay[half] = reads ? decay_until(steps.log2_decay[step]) : decay_after(steps, steps.log2_decay[step]);
            weight[half] = reads ? decay[half] : decay[half] * steps.size[step];
          });
          const Operand<T> values = strip_of(stage.of[own].values);
          unrolled<Tiles>([&](int tile) {
            Strip product;
            add_product<P, Read::transposed>(product, values, stage.of[own].state[tile], true);
            const Strip keys = widen(strip_of(shared.keys[own][tile]));
            each_place([&](Place at) {
              at.of(d_key[tile]) += at.of(product) * weight[at.half];
              by_state[at.half] += at.of(product) * at.of(keys);
            });
          });
          write_row_sums(sums(i).by_state[!reads], {by_state[0] * decay[0], by_state[1] * decay[1]});

          float across[2]{};
          if (own < Tiles) {  // a tile for each team
            const Strip state = widen(strip_of(stage.of[c].state[own]));
            const Strip d_state = widen(strip_of(stage.of[b].state[own]));
            each_place([&](Place at) { across[at.half] += at.of(state) * at.of(d_state); });
          }
          write_warp_sum(sums(i).across[own], across[0] + across[1]);
        });
    meet();

    const Operand<T> d_scores = reads ? strip_of<Read::transposed>(d_scores_tile()) : strip_of(d_scores_tile());
    const int pitch = d.groups > 1 ? 2 * shape.state : shape.mixed();
    T* out = static_cast<T*>(d.groups > 1 ? d.grouped : d.mixed) + blockIdx.x % d.groups * shape.rows() * pitch;
    unrolled<Tiles>([&](int tile) {
      add_product<P>(d_key[tile], d_scores, shared.keys[1 - own][tile]);
      write(chunk.keys(out, pitch, key, first_state + tile * side), d_key[tile]);
    });
  }
};

/// Covers `Tiles` tiles of the state from `first_state` on, and adds to the passes before. The grid is chunks * groups.
template <class P, int Tiles>
__global__ __launch_bounds__(gradient_threads, 1) void scan_gradients(const __grid_constant__ Scan scan,
                                                                      const __grid_constant__ ScanGradients gradients,
                                                                      int first_state) {
  const GradientsBlock<P, Tiles> block{scan, gradients, first_state};
  const int own = team();
  own == 0 ? block.work_on_x() : block.work_on(own == 1 ? Key::b : Key::c);
}

}  // namespace headroom::kernels::mamba2
