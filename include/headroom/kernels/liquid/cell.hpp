// The liquid cell's arithmetic, which the CPU's kernels and the card's share. All of it is float32.
//
// A solver step sets each potential to drive / conductance, both sums over the unit's synapses. A *pass* is a run of
// steps that each sum over a table of synapses. For a step, `at` gives the `inputs` of a sample, what a unit must
// `load` of its own, and how it will `finish` once `add` has seen every source. Where steps form a chain, the
// `next` one can be loaded early, if it is then told to `carry` the result that it lacks.
#pragma once

#include <headroom/kernels/index.hpp>

#include <cmath>
#include <numbers>

// On the CPU, inlining is what gives this code the vector instructions of its caller.
#ifdef __CUDACC__
#define HEADROOM_ANYWHERE __host__ __device__ __forceinline__
#else
#define HEADROOM_ANYWHERE [[gnu::always_inline]] inline
#endif

namespace headroom::kernels::liquid {

// `V` is a float, or a vector of them for neighbouring units. Vectors are passed by reference, as the way to pass one
// by value depends on the instruction set. `Math::squash(z)` replaces z by 1 / (1 + 2^z).

/// It is open by squash(scale * input + shift).
template <class V>
struct alignas(4 * sizeof(V)) SynapseOf {
  V scale, shift, strength, reversal;
};
using Synapse = SynapseOf<float>;

HEADROOM_ANYWHERE Synapse operator+(const Synapse& a, const Synapse& b) {
  return {a.scale + b.scale, a.shift + b.shift, a.strength + b.strength, a.reversal + b.reversal};
}

/// The numerator and the denominator of a potential, or the loss's gradient with respect to each.
template <class V>
struct alignas(2 * sizeof(V)) FractionOf {
  V drive, conductance;
};
using Fraction = FractionOf<float>;

/// What a unit adds to its fraction by itself.
struct Membrane {
  Fraction resting;
  float inertia;
};

/// [sources, units]
struct Table {
  const Synapse* synapses;
  int sources, units;

  HEADROOM_ANYWHERE Synapse at(Index source, Index unit) const { return synapses[source * units + unit]; }
};

struct Sizes {
  Index batch, length;
  int features, units, unfolds;

  HEADROOM_ANYWHERE Index steps() const { return length * unfolds; }
  HEADROOM_ANYWHERE Index cells() const { return batch * units; }
};

/// Potentials are [steps + 1, batch, units], and the inverses of the conductances [steps, batch, units]. Inference has
/// no inverses, and two potentials that take turns.
struct History {
  float *potentials, *inverses;

  HEADROOM_ANYWHERE Index slot(Index step) const { return inverses != nullptr ? step : step & 1; }
};

struct Conducting {
  using Input = float;
  static constexpr bool reversed = false;

  template <class Math, class V>
  HEADROOM_ANYWHERE static void add(FractionOf<V>& sums, const SynapseOf<V>& synapse, float input, const V& /*own*/) {
    V open = synapse.scale * input + synapse.shift;
    Math::squash(open);
    sums.drive += (synapse.strength * synapse.reversal) * open;
    sums.conductance += synapse.strength * open;
  }
};

/// What the inputs and the membrane add to each fraction. A step is a time, and does not depend on the one before.
struct Sense : Conducting {
  Table table;
  Sizes sizes;
  const Membrane* membranes;
  const float* x;    // [batch, length, features], from the first time on
  Fraction* sensed;  // [times, batch, units]

  struct Own {
    float potential;
    Fraction resting;
  };
  struct Step {
    const Sense& pass;
    Index time;

    HEADROOM_ANYWHERE const float* inputs(Index sample) const {
      return pass.x + (sample * pass.sizes.length + time) * pass.sizes.features;
    }
    HEADROOM_ANYWHERE Own load(Index /*cell*/, int unit) const { return {0, pass.membranes[unit].resting}; }
    HEADROOM_ANYWHERE void finish(Index cell, const Own& own, const Fraction& sums) const {
      pass.sensed[time * pass.sizes.cells() + cell] = {own.resting.drive + sums.drive,
                                                       own.resting.conductance + sums.conductance};
    }
  };
  HEADROOM_ANYWHERE Step at(Index time) const { return {*this, time}; }
};

/// The solver, from its step `first`, which begins the first time of `sensed`.
struct Advance : Conducting {
  Table table;
  Sizes sizes;
  const Membrane* membranes;
  const Fraction* sensed;
  History history;
  Index first;

  struct Own {
    float potential, inertia;
    Fraction sensed;

    HEADROOM_ANYWHERE void carry(float result) { potential = result; }
  };
  struct Step {
    const Advance* pass;
    const Fraction* sensed;
    float *before, *after, *inverses;
    int unfold;

    HEADROOM_ANYWHERE const float* inputs(Index sample) const { return before + sample * pass->sizes.units; }
    HEADROOM_ANYWHERE Own load(Index cell, int unit) const {
      return {before[cell], pass->membranes[unit].inertia, sensed[cell]};
    }
    HEADROOM_ANYWHERE float finish(Index cell, const Own& own, const Fraction& sums) const {
      const float inverse = 1 / (own.sensed.conductance + sums.conductance);
      if (inverses != nullptr) inverses[cell] = inverse;
      return after[cell] = (own.inertia * own.potential + own.sensed.drive + sums.drive) * inverse;
    }
    HEADROOM_ANYWHERE Step next() const {
      const Index cells = pass->sizes.cells();
      const bool kept = inverses != nullptr, last = unfold + 1 == pass->sizes.unfolds;
      return {pass,
              last ? sensed + cells : sensed,
              after,
              kept ? after + cells : before,
              kept ? inverses + cells : nullptr,
              last ? 0 : unfold + 1};
    }
  };
  HEADROOM_ANYWHERE Step at(Index done) const {
    const Index cells = sizes.cells(), step = first + done;
    return {this,
            sensed + done / sizes.unfolds * cells,
            history.potentials + history.slot(step) * cells,
            history.potentials + history.slot(step + 1) * cells,
            history.inverses != nullptr ? history.inverses + step * cells : nullptr,
            static_cast<int>(done % sizes.unfolds)};
  }
};

/// The gradient of a fraction, from that of the potential that it gave.
HEADROOM_ANYWHERE Fraction adjoint_of(float gradient, float potential, float inverse) {
  return {gradient * inverse, -gradient * inverse * potential};
}

/// The solver's steps from last to first: each step's adjoints give those of the step before. Sources and units change
/// places, and the sigmoids are made again from the potentials.
struct Rewind {
  using Input = Fraction;
  static constexpr bool reversed = true;

  Table table;
  Sizes sizes;
  const Membrane* membranes;
  History history;
  Fraction* adjoints;  // [steps, batch, units]; the last step's are given

  /// Uses `sums.drive` alone.
  template <class Math, class V>
  HEADROOM_ANYWHERE static void add(FractionOf<V>& sums, const SynapseOf<V>& synapse, const Fraction& adjoint,
                                    const V& potential) {
    V open = synapse.scale * potential + synapse.shift;
    Math::squash(open);
    const V pull = synapse.reversal * adjoint.drive + adjoint.conductance;
    sums.drive += (synapse.strength * synapse.scale) * pull * (open - open * open);
  }

  struct Own {
    float potential, inertia, drive_adjoint, inverse;

    HEADROOM_ANYWHERE void carry(const Fraction& result) { drive_adjoint = result.drive; }
  };
  struct Step {
    const Rewind* pass;
    Index start, earlier;  // of this step's cells in the history, and of those of the step before it

    HEADROOM_ANYWHERE const Fraction* inputs(Index sample) const {
      return pass->adjoints + start + sample * pass->sizes.units;
    }
    HEADROOM_ANYWHERE const float* potentials() const { return pass->history.potentials + start; }
    HEADROOM_ANYWHERE Own load(Index cell, int unit) const {
      return {potentials()[cell], pass->membranes[unit].inertia, pass->adjoints[start + cell].drive,
              pass->history.inverses[earlier + cell]};
    }
    HEADROOM_ANYWHERE Fraction finish(Index cell, const Own& own, const Fraction& sums) const {
      const float gradient = own.inertia * own.drive_adjoint - std::numbers::ln2_v<float> * sums.drive;
      return pass->adjoints[earlier + cell] = adjoint_of(gradient, own.potential, own.inverse);
    }
    HEADROOM_ANYWHERE Step next() const { return {pass, earlier, earlier - (start - earlier)}; }
  };
  HEADROOM_ANYWHERE Step at(Index done) const {
    const Index start = (sizes.steps() - 1 - done) * sizes.cells();
    return {this, start, start - sizes.cells()};
  }
};

template <class Pass>
HEADROOM_ANYWHERE Synapse synapse_of(const Pass& pass, Index input, Index output) {
  return Pass::reversed ? pass.table.at(output, input) : pass.table.at(input, output);
}

/// Every use of a table, as independent rows, from which its gradient is summed.
struct Uses {
  static constexpr bool reversed = false;

  Table table;
  Index rows;
  const float* inputs;       // [rows, sources]
  const Fraction* adjoints;  // [rows, units]

  /// `sums.strength` is that member's gradient. The others are over the strength, and for a natural exponent.
  template <class Math, class V>
  HEADROOM_ANYWHERE static void add(SynapseOf<V>& sums, const SynapseOf<V>& synapse, float input,
                                    const FractionOf<V>& adjoint) {
    V open = synapse.scale * input + synapse.shift;
    Math::squash(open);
    const V pull = open * (synapse.reversal * adjoint.drive + adjoint.conductance), turn = pull - pull * open;
    sums.scale += turn * input;
    sums.shift += turn;
    sums.strength += pull;
    sums.reversal += open * adjoint.drive;
  }
};

/// A table's sums, in parts that each cover some of the rows: [parts, sources, units].
struct PartialSums {
  Synapse* sums;
  Index parts;
};

}  // namespace headroom::kernels::liquid
