// The liquid cell's forward and backward passes, as calls on a device: the CPU or a card. A device has
//
//   allocate(bytes)             memory that lasts as long as the device
//   each(rows, columns, work)   work(row, column), in any order
//   map(pass, steps)            steps that are independent
//   chain(pass, steps)          steps that each read the one before
//   sum(uses)                   a table's PartialSums
#pragma once

#include <headroom/kernels/liquid/cell.hpp>
#include <headroom/kernels/memory.hpp>

#include <algorithm>

namespace headroom::kernels::liquid {

/// Dense float32 arrays: the cell's parameters, or their gradients.
struct Parameters {
  struct Synapses {
    float *weight, *slope, *midpoint, *reversal;
  } sensory, recurrent;
  float *leak, *rest, *capacitance;
};

struct Sequence {
  Sizes sizes;
  Parameters parameters;
  const float* x;  // [batch, length, features]
  History history;
};

// Past 20, PyTorch's softplus is the identity.
HEADROOM_ANYWHERE float softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }
HEADROOM_ANYWHERE float softplus_slope(float x) { return x > 20 ? 1 : 1 / (1 + expf(-x)); }

/// Rows are the sensory sources, the recurrent ones, and one for the membranes.
struct Prepare {
  Sequence sequence;
  Synapse* synapses;
  Membrane* membranes;

  HEADROOM_ANYWHERE Table sensory() const { return {synapses, sequence.sizes.features, sequence.sizes.units}; }
  HEADROOM_ANYWHERE Table recurrent() const {
    const Sizes& sizes = sequence.sizes;
    return {synapses + Index{sizes.features} * sizes.units, sizes.units, sizes.units};
  }

  HEADROOM_ANYWHERE void operator()(Index row, int unit) const {
    const auto& [sizes, parameters, x, history] = sequence;
    if (row == sizes.features + sizes.units) {
      const float leak = softplus(parameters.leak[unit]);
      const float inertia = softplus(parameters.capacitance[unit]) * static_cast<float>(sizes.unfolds);
      membranes[unit] = {{leak * parameters.rest[unit], inertia + leak + 1e-8F}, inertia};
      return;
    }
    const bool sensory = row < sizes.features;
    const Parameters::Synapses from = sensory ? parameters.sensory : parameters.recurrent;
    const Index i = (sensory ? row : row - sizes.features) * sizes.units + unit;
    const float scale = -std::numbers::log2e_v<float> * from.slope[i];
    synapses[row * sizes.units + unit] = {scale, -scale * from.midpoint[i], softplus(from.weight[i]), from.reversal[i]};
  }
};

struct Rest {
  float* potentials;
  int units;

  HEADROOM_ANYWHERE void operator()(Index sample, int unit) const { potentials[sample * units + unit] = 0; }
};

/// The last step's adjoints.
struct Seed {
  Rewind pass;
  const float* gradient;

  HEADROOM_ANYWHERE void operator()(Index sample, int unit) const {
    const Index cells = pass.sizes.cells(), cell = sample * pass.sizes.units + unit;
    const Index last = (pass.sizes.steps() - 1) * cells + cell;
    pass.adjoints[last] =
        adjoint_of(gradient[cell], pass.history.potentials[last + cells], pass.history.inverses[last]);
  }
};

/// Sums the adjoints over each time's unfolds, which share what was sensed. Rows are those of x.
struct Fold {
  Rewind pass;
  Fraction* sensed;
  float* inertias;

  HEADROOM_ANYWHERE void operator()(Index row, int unit) const {
    const Sizes& sizes = pass.sizes;
    const Index cells = sizes.cells();
    Index i = row % sizes.length * sizes.unfolds * cells + row / sizes.length * sizes.units + unit;
    Fraction sum{};
    float inertia = 0;
    for (int unfold = 0; unfold < sizes.unfolds; ++unfold, i += cells) {
      const Fraction adjoint = pass.adjoints[i];
      sum.drive += adjoint.drive;
      sum.conductance += adjoint.conductance;
      inertia += adjoint.drive * pass.history.potentials[i] + adjoint.conductance;
    }
    sensed[row * sizes.units + unit] = sum;
    inertias[row * sizes.units + unit] = inertia;
  }
};

/// The membranes' gradients, in parts that each cover some of the folded rows.
struct SumMembranes {
  Fold folded;
  Index parts;
  Membrane* sums;

  HEADROOM_ANYWHERE void operator()(Index part, int unit) const {
    const Sizes& sizes = folded.pass.sizes;
    const Index rows = sizes.batch * sizes.length;
    Membrane sum{};
    for (Index row = rows * part / parts, end = rows * (part + 1) / parts; row < end; ++row) {
      const Fraction adjoint = folded.sensed[row * sizes.units + unit];
      sum.resting.drive += adjoint.drive;
      sum.resting.conductance += adjoint.conductance;
      sum.inertia += folded.inertias[row * sizes.units + unit];
    }
    sums[part * sizes.units + unit] = sum;
  }
};

/// Adds up the parts, and undoes Prepare, whose rows it has.
struct Conclude {
  Sequence sequence;
  PartialSums sensory, recurrent;
  const Membrane* membranes;
  Index membrane_parts;
  Parameters gradients;

  HEADROOM_ANYWHERE void operator()(Index row, int unit) const {
    const auto& [sizes, parameters, x, history] = sequence;
    if (row < sizes.features) {
      synapse(parameters.sensory, gradients.sensory, sensory, sizes.features, row * sizes.units + unit);
    } else if (row < sizes.features + sizes.units) {
      const Index i = (row - sizes.features) * sizes.units + unit;
      synapse(parameters.recurrent, gradients.recurrent, recurrent, sizes.units, i);
    } else {
      membrane(unit);
    }
  }

  HEADROOM_ANYWHERE void synapse(const Parameters::Synapses& values, const Parameters::Synapses& into,
                                 const PartialSums& partial, Index sources, Index i) const {
    Synapse sum{};
    for (Index part = 0; part < partial.parts; ++part)
      sum = sum + partial.sums[part * sources * sequence.sizes.units + i];
    const float strength = softplus(values.weight[i]);
    into.weight[i] = softplus_slope(values.weight[i]) * sum.strength;
    into.slope[i] = strength * (sum.scale - values.midpoint[i] * sum.shift);
    into.midpoint[i] = -strength * values.slope[i] * sum.shift;
    into.reversal[i] = strength * sum.reversal;
  }

  HEADROOM_ANYWHERE void membrane(int unit) const {
    const auto& [sizes, values, x, history] = sequence;
    float drive = 0, conductance = 0, inertia = 0;
    for (Index part = 0; part < membrane_parts; ++part) {
      const Membrane more = membranes[part * sizes.units + unit];
      drive += more.resting.drive;
      conductance += more.resting.conductance;
      inertia += more.inertia;
    }
    gradients.leak[unit] = softplus_slope(values.leak[unit]) * (drive * values.rest[unit] + conductance);
    gradients.rest[unit] = softplus(values.leak[unit]) * drive;
    gradients.capacitance[unit] =
        softplus_slope(values.capacitance[unit]) * static_cast<float>(sizes.unfolds) * inertia;
  }
};

template <class T>
T* array_on(const auto& device, Index count) {
  return static_cast<T*>(device.allocate(count * Index{sizeof(T)}));
}

inline Index parameter_rows(const Sizes& sizes) { return sizes.features + sizes.units + 1; }

Prepare prepare(auto& device, const Sequence& sequence) {
  const Sizes& sizes = sequence.sizes;
  const Prepare prepared{sequence, array_on<Synapse>(device, Index{sizes.features + sizes.units} * sizes.units),
                         array_on<Membrane>(device, sizes.units)};
  device.each(parameter_rows(sizes), sizes.units, prepared);
  return prepared;
}

/// Fills the history.
void forward_on(auto& device, const Sequence& sequence) {
  const Sizes& sizes = sequence.sizes;
  const Prepare cell = prepare(device, sequence);
  device.each(sizes.batch, sizes.units, Rest{sequence.history.potentials, sizes.units});

  // A window of times is sensed at once, so that inference needs no more memory for a longer sequence.
  constexpr Index few_cells = 1 << 19;
  const Index window = std::min(sizes.length, std::max<Index>({1, sizes.units / 16, few_cells / sizes.cells()}));
  auto* sensed = array_on<Fraction>(device, window * sizes.cells());
  for (Index time = 0; time < sizes.length; time += window) {
    const Index times = std::min(window, sizes.length - time);
    device.map(Sense{{}, cell.sensory(), sizes, cell.membranes, sequence.x + time * sizes.features, sensed}, times);
    device.chain(Advance{{}, cell.recurrent(), sizes, cell.membranes, sensed, sequence.history, time * sizes.unfolds},
                 times * sizes.unfolds);
  }
}

/// `gradient` is that of the last potentials.
void backward_on(auto& device, const Sequence& sequence, const float* gradient, const Parameters& gradients) {
  const Sizes& sizes = sequence.sizes;
  const Prepare cell = prepare(device, sequence);
  const Rewind rewind{cell.recurrent(), sizes, cell.membranes, sequence.history,
                      array_on<Fraction>(device, sizes.steps() * sizes.cells())};
  device.each(sizes.batch, sizes.units, Seed{rewind, gradient});
  if (sizes.steps() > 1) device.chain(rewind, sizes.steps() - 1);
  const PartialSums recurrent =
      device.sum({cell.recurrent(), sizes.steps() * sizes.batch, sequence.history.potentials, rewind.adjoints});

  const Index rows = sizes.batch * sizes.length;
  const Fold fold{rewind, array_on<Fraction>(device, rows * sizes.units), array_on<float>(device, rows * sizes.units)};
  device.each(rows, sizes.units, fold);
  const PartialSums sensory = device.sum({cell.sensory(), rows, sequence.x, fold.sensed});

  const auto parts = static_cast<Index>(std::sqrt(static_cast<double>(rows)));
  auto* membranes = array_on<Membrane>(device, parts * sizes.units);
  device.each(parts, sizes.units, SumMembranes{fold, parts, membranes});
  device.each(parameter_rows(sizes), sizes.units, Conclude{sequence, sensory, recurrent, membranes, parts, gradients});
}

}  // namespace headroom::kernels::liquid
