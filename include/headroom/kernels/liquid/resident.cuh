// All steps of a pass in one launch, with the synapses in registers. A team of blocks holds the whole table, and takes
// a few samples at a time through every step. Between steps its blocks exchange their units' results.
#pragma once

#include <headroom/kernels/liquid/lanes.cuh>

namespace headroom::kernels::liquid {

inline constexpr int resident_threads = 256;

struct Team {
  int lanes;    // that share a unit's sources, in runs of four
  int blocks;   // that share the units
  int samples;  // at a time; at most `lanes`, as a lane finishes each
  int stride;   // the units, rounded up to four
};

/// Blocks exchange values through the L2 cache. Each goes in one word with the number of its exchange, so a reader
/// needs no fence to know that it has arrived. Two boxes take turns: a block writes to one again only after it has
/// heard from all the others, which by then have read it.
class Mailbox {
 public:
  using Word = unsigned long long;

  __device__ Mailbox(Word* words, unsigned exchange) : words_(words), exchange_(exchange) {}

  __device__ void post(int slot, float value) const {
    asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(words_ + slot), "l"(wrap(value)));
  }
  __device__ void post(int slot, Fraction value) const {
    asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(words_ + 2 * slot), "l"(wrap(value.drive)),
                 "l"(wrap(value.conductance)));
  }

  /// The block waits for `pairs` pairs of values, and copies them.
  __device__ void collect(float2* into, int pairs) const {
    for (int i = threadIdx.x; i < pairs; i += 2 * blockDim.x) {
      const int other = i + blockDim.x < pairs ? i + blockDim.x : i;
      ulonglong2 a, b;
      int tries = 0;
      do {
        a = peek(i);
        b = other != i ? peek(other) : a;
        if (++tries == most_tries) __trap();
      } while (!arrived(a) || !arrived(b));
      into[i] = unwrap(a);
      into[other] = unwrap(b);
    }
  }

 private:
  static constexpr int most_tries = 1 << 24;  // seconds, where a microsecond is due: an error is better than a hang

  __device__ Word wrap(float value) const { return Word{exchange_} << 32 | __float_as_uint(value); }
  __device__ static float2 unwrap(ulonglong2 pair) {
    return {__uint_as_float(static_cast<unsigned>(pair.x)), __uint_as_float(static_cast<unsigned>(pair.y))};
  }
  __device__ bool arrived(ulonglong2 pair) const { return pair.x >> 32 == exchange_ && pair.y >> 32 == exchange_; }
  __device__ ulonglong2 peek(int pair) const {
    ulonglong2 words;
    asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                 : "=l"(words.x), "=l"(words.y)
                 : "l"(words_ + 2 * pair));
    return words;
  }

  Word* words_;
  unsigned exchange_;
};

/// All blocks must be on the card at once. `mail` is zeroed, with a word for each float of a team's shared memory.
template <class Pass, int Runs>
__global__ __launch_bounds__(resident_threads, Runs <= 4 ? 2 : 1) void resident(const __grid_constant__ Pass pass,
                                                                                Index steps, Team team,
                                                                                Mailbox::Word* mail) {
  using Input = typename Pass::Input;
  constexpr int floats = sizeof(Input) / sizeof(float);
  extern __shared__ float4 shared[];  // Input [2, samples, stride]

  const int units = pass.table.units, box = team.samples * team.stride;
  const int lane = threadIdx.x % team.lanes, unit = (blockIdx.x % team.blocks * blockDim.x + threadIdx.x) / team.lanes;
  const int teams = gridDim.x / team.blocks, my_team = blockIdx.x / team.blocks;
  mail += Index{my_team} * 2 * box * floats;

  Synapse synapses[Runs][4];
  int starts[Runs];
#pragma unroll
  for (int run = 0; run < Runs; ++run) {
    const int start = 4 * (run * team.lanes + lane);
    starts[run] = min(start, team.stride - 4);  // past the end, synapses of no strength read any of the inputs
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      synapses[run][i] = unit < units && start + i < units ? synapse_of(pass, start + i, unit) : Synapse{};
    }
  }

  unsigned exchange = 0;
  for (Index first = Index{my_team} * team.samples; first < pass.sizes.batch; first += teams * team.samples) {
    const int samples = min(Index{team.samples}, pass.sizes.batch - first), slot = lane * team.stride + unit;
    const bool posts = lane < samples && unit < team.stride, owner = posts && unit < units;
    const Index cell = (first + lane) * units + unit;
    auto step = pass.at(0);
    Input result{};
    typename Pass::Own own{}, upcoming{};
    if (owner) {
      result = step.inputs(first + lane)[unit];
      own = step.load(cell, unit);
    }
    for (Index left = steps; left > 0; --left) {
      const int turn = ++exchange % 2 * box;
      Input* inputs = reinterpret_cast<Input*>(shared) + turn;
      const Mailbox mailbox(mail + turn * floats, exchange);
      if (posts && team.blocks > 1) mailbox.post(slot, result);
      if (posts && team.blocks == 1) inputs[slot] = result;

      const auto next = step.next();
      if (owner && left > 1) upcoming = next.load(cell, unit);
      if (team.blocks > 1) mailbox.collect(reinterpret_cast<float2*>(inputs), samples * team.stride * floats / 2);
      __syncthreads();

      Fraction mine{};
#pragma unroll 1
      for (int s = 0; s < samples; ++s, inputs += team.stride) {
        const float potential = Pass::reversed ? __shfl_sync(all_lanes, own.potential, s, team.lanes) : 0;
        Fraction sums{};
#pragma unroll
        for (int run = 0; run < Runs; ++run) {
          const auto four = *reinterpret_cast<const Pack<Input, 4>*>(inputs + starts[run]);
#pragma unroll
          for (int i = 0; i < 4; ++i) Pass::template add<SpecialFunctions>(sums, synapses[run][i], four[i], potential);
        }
        sums = sum_lanes<Pass>(sums, team.lanes);
        if (lane == s) mine = sums;
      }
      if (owner) result = step.finish(cell, own, mine);
      own = upcoming;
      own.carry(result);
      step = next;
    }
  }
}

}  // namespace headroom::kernels::liquid
