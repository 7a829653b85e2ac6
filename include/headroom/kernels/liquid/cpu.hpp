// The CPU as a device of the liquid cell: vectors over units, and threads over samples.
#pragma once

#include <headroom/kernels/liquid/sequence.hpp>
#include <headroom/kernels/liquid/vectors.hpp>

#include <array>
#include <cstring>
#include <type_traits>

namespace headroom::kernels::liquid {

struct Threads {
  using Range = std::function<void(Index first, Index end)>;

  int count;
  /// Calls its second argument on ranges that together make [0, its first), and returns when all are done.
  void (*share)(Index, Range);
};

/// `Set` is an instruction set.
template <class Set>
class Cpu {
 public:
  Cpu(const Threads& threads, const Allocate& allocate) : threads_(threads), allocate_(allocate) {}

  [[nodiscard]] void* allocate(Index bytes) const { return allocate_(bytes); }

  void each(Index rows, int columns, const auto& work) const {
    share(rows, [&](Index row) {
      for (int column = 0; column < columns; ++column) work(row, column);
    });
  }

  void map(const Sense& pass, Index steps) { run(pass, steps, sensory_); }
  void chain(const auto& pass, Index steps) { run(pass, steps, recurrent_); }

  [[nodiscard]] PartialSums sum(const Uses& uses) const {
    const Index sources = uses.table.sources, units = uses.table.units, tiles = ceil_div(units, width);
    // Enough parts to share out evenly, and to keep sums short for their rounding's sake.
    const Index filling = std::min(ceil_div(4 * threads_.count, tiles), uses.rows / block_rows);
    const Index parts = std::max<Index>({1, filling, uses.rows / std::max<Index>(1 << 16, 32 * sources)});
    const Tile* synapses = tiled(uses);
    auto* sums = array_on<Tile>(*this, parts * tiles * sources);
    const PartialSums into{array_on<Synapse>(*this, parts * sources * units), parts};
    share(parts * tiles, [&](Index task) {
      const Index part = task / tiles, tile = task % tiles;
      Tile* mine = sums + task * sources;
      std::fill_n(mine, sources, Tile{});
      for (Index row = uses.rows * part / parts, end = uses.rows * (part + 1) / parts; row < end; row += block_rows) {
        Set::run([&]() __attribute__((always_inline)) {
          sum_block(uses, row, std::min(block_rows, end - row), tile, synapses + tile * sources, mine);
        });
      }
      for (Index source = 0; source < sources; ++source) {
        const Tile& sum = mine[source];
        for (int lane = 0; lane < lanes_of(tile, uses.table); ++lane) {
          into.sums[(part * sources + source) * units + tile * width + lane] = {sum.scale[lane], sum.shift[lane],
                                                                                sum.strength[lane], sum.reversal[lane]};
        }
      }
    });
    return into;
  }

 private:
  using Vector = typename Set::Vector;
  static constexpr int width = sizeof(Vector) / sizeof(float);
  static constexpr Index most_samples = 4;  // that share each load of a synapse
  static constexpr Index block_rows = 64;   // whose adjoints stay in the first cache

  /// The synapses from one source to neighbouring units. Memory holds arrays, whose alignment is the same for any set.
  struct Tile {
    std::array<float, width> scale, shift, strength, reversal;
  };

  HEADROOM_ANYWHERE static void load(SynapseOf<Vector>& into, const Tile& tile) {
    std::memcpy(&into.scale, &tile.scale, sizeof(Vector));
    std::memcpy(&into.shift, &tile.shift, sizeof(Vector));
    std::memcpy(&into.strength, &tile.strength, sizeof(Vector));
    std::memcpy(&into.reversal, &tile.reversal, sizeof(Vector));
  }

  /// In sizes that the compiler knows, so that it shuffles whole vectors.
  HEADROOM_ANYWHERE static void load(FractionOf<Vector>& into, const Fraction* from, int lanes) {
    std::array<Fraction, width> padded{};
    if (lanes == width) {
      std::memcpy(&padded, from, sizeof padded);
    } else {
      std::copy_n(from, lanes, padded.begin());
    }
    std::array<float, width> drives, conductances;
    for (int lane = 0; lane < width; ++lane) {
      drives[lane] = padded[lane].drive;
      conductances[lane] = padded[lane].conductance;
    }
    std::memcpy(&into.drive, &drives, sizeof(Vector));
    std::memcpy(&into.conductance, &conductances, sizeof(Vector));
  }

  static int lanes_of(Index tile, const Table& table) {
    return static_cast<int>(std::min<Index>(width, table.units - tile * width));
  }

  void share(Index tasks, const auto& work) const {
    threads_.share(tasks, [&](Index first, Index end) {
      [[maybe_unused]] const FlushSubnormals flush;
      for (Index task = first; task < end; ++task) work(task);
    });
  }

  /// [tiles, sources], with synapses of no strength past the last unit.
  [[nodiscard]] const Tile* tiled(const auto& pass) const {
    const Index sources = pass.table.sources, tiles = ceil_div(pass.table.units, width);
    auto* all = array_on<Tile>(*this, tiles * sources);
    share(tiles * sources, [&](Index i) {
      Tile& tile = all[i] = {};
      for (int lane = 0; lane < lanes_of(i / sources, pass.table); ++lane) {
        const Synapse synapse = synapse_of(pass, i % sources, i / sources * width + lane);
        tile.scale[lane] = synapse.scale;
        tile.shift[lane] = synapse.shift;
        tile.strength[lane] = synapse.strength;
        tile.reversal[lane] = synapse.reversal;
      }
    });
    return all;
  }

  template <class Pass>
  void run(const Pass& pass, Index steps, const Tile*& synapses) const {
    if (synapses == nullptr) synapses = tiled(pass);
    const Index batch = pass.sizes.batch, tiles = ceil_div(pass.table.units, width);
    const auto advance = [&](Index step, Index first, Index end, Index first_tile, Index end_tile) {
      Set::run([&]() __attribute__((always_inline)) {
        const auto at = pass.at(step);
        for (Index tile = first_tile; tile < end_tile; ++tile) {
          const Tile* column = synapses + tile * pass.table.sources;
          Index sample = first;
          for (; end - sample >= most_samples; sample += most_samples)
            step_tile<most_samples>(pass, at, sample, tile, column);
          for (; end - sample >= 2; sample += 2) step_tile<2>(pass, at, sample, tile, column);
          if (sample < end) step_tile<1>(pass, at, sample, tile, column);
        }
      });
    };
    // A wide table is better shared out than the samples, although the threads must then meet after each step.
    constexpr Index wide = 1 << 18;
    if (Index{pass.table.sources} * pass.table.units >= wide && batch < most_samples * threads_.count) {
      for (Index step = 0; step < steps; ++step) {
        share(tiles, [&](Index tile) { advance(step, 0, batch, tile, tile + 1); });
      }
      return;
    }
    threads_.share(batch, [&](Index first, Index end) {
      [[maybe_unused]] const FlushSubnormals flush;
      constexpr Index together = 4 * most_samples;
      for (Index sample = first; sample < end; sample += together) {
        for (Index step = 0; step < steps; ++step) advance(step, sample, std::min(end, sample + together), 0, tiles);
      }
    });
  }

  /// One step of one tile's units.
  template <int Samples, class Pass>
  HEADROOM_ANYWHERE static void step_tile(const Pass& pass, const typename Pass::Step& step, Index first, Index tile,
                                          const Tile* synapses) {
    const int lanes = lanes_of(tile, pass.table), unit = static_cast<int>(tile * width);
    const auto cell = [&](int sample, int lane) { return (first + sample) * pass.table.units + unit + lane; };
    const typename Pass::Input* inputs[Samples];
    Vector potentials[Samples]{};
    FractionOf<Vector> sums[Samples]{};
#pragma GCC unroll 4
    for (int s = 0; s < Samples; ++s) {
      inputs[s] = step.inputs(first + s);
      if constexpr (Pass::reversed) {
        std::array<float, width> own{};
        std::copy_n(step.potentials() + cell(s, 0), lanes, own.begin());
        std::memcpy(&potentials[s], &own, sizeof own);
      }
    }
    for (Index source = 0; source < pass.table.sources; ++source) {
      SynapseOf<Vector> synapse;
      load(synapse, synapses[source]);
#pragma GCC unroll 4
      for (int s = 0; s < Samples; ++s) Pass::template add<Set>(sums[s], synapse, inputs[s][source], potentials[s]);
    }
    std::array<float, width> drives[Samples], conductances[Samples];
#pragma GCC unroll 4
    for (int s = 0; s < Samples; ++s) {
      std::memcpy(&drives[s], &sums[s].drive, sizeof(Vector));
      std::memcpy(&conductances[s], &sums[s].conductance, sizeof(Vector));
    }
    for (int s = 0; s < Samples; ++s) {
      for (int lane = 0; lane < lanes; ++lane) {
        step.finish(cell(s, lane), step.load(cell(s, lane), unit + lane), {drives[s][lane], conductances[s][lane]});
      }
    }
  }

  /// Adds some rows to one tile's sums.
  HEADROOM_ANYWHERE static void sum_block(const Uses& uses, Index first, Index rows, Index tile, const Tile* synapses,
                                          Tile* sums) {
    const Index sources = uses.table.sources;
    FractionOf<Vector> adjoints[block_rows];
    for (Index row = 0; row < rows; ++row) {
      load(adjoints[row], uses.adjoints + (first + row) * uses.table.units + tile * width, lanes_of(tile, uses.table));
    }
    for (Index source = 0; source < sources; ++source) {
      SynapseOf<Vector> synapse, sum{}, before;
      load(synapse, synapses[source]);
      const float* inputs = uses.inputs + first * sources + source;
      for (Index row = 0; row < rows; ++row) Uses::add<Set>(sum, synapse, inputs[row * sources], adjoints[row]);
      load(before, sums[source]);
      const SynapseOf<Vector> after{before.scale + sum.scale, before.shift + sum.shift, before.strength + sum.strength,
                                    before.reversal + sum.reversal};
      std::memcpy(&sums[source], &after, sizeof after);
    }
  }

  const Threads& threads_;
  const Allocate& allocate_;
  const Tile *sensory_ = nullptr, *recurrent_ = nullptr;  // a device runs one pass over each table
};

}  // namespace headroom::kernels::liquid
