// A liquid time-constant cell, run over a whole sequence by the fused (semi-implicit Euler) solver.
#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/dispatch.hpp>
#include <headroom/ops/tuned/liquid_sequence.hpp>

#include <ATen/ATen.h>

namespace headroom::ops {

/// Each [sources, units].
struct SynapseWeights {
  at::Tensor weight, slope, midpoint, reversal;
};

struct LiquidWeights {
  SynapseWeights sensory, recurrent;
  at::Tensor leak, rest, capacitance;  // each [units]
};

namespace detail {
/// Sums over the sources, each [batch, units].
struct SynapticInput {
  at::Tensor drive, conductance;
};

inline SynapticInput synaptic_input(const at::Tensor& sources, const SynapseWeights& synapses) {
  at::Tensor conductance = at::softplus(synapses.weight);
  at::Tensor open = synapses.slope * (sources.unsqueeze(-1) - synapses.midpoint);
  open = open.sigmoid();
  conductance = conductance * std::exchange(open, {});
  at::Tensor drive = (conductance * synapses.reversal).sum(-2);
  return {std::move(drive), conductance.sum(-2)};
}

inline at::Tensor liquid_step(at::Tensor v, const at::Tensor& x, const LiquidWeights& weights, std::int64_t unfolds) {
  const at::Tensor inertia = at::softplus(weights.capacitance) * unfolds;
  const at::Tensor leak = at::softplus(weights.leak);
  const SynapticInput sensed = synaptic_input(x, weights.sensory);
  SynapticInput recurrent;
  for (std::int64_t unfold = 0; unfold < unfolds; ++unfold) {
    recurrent = synaptic_input(v, weights.recurrent);
    at::Tensor drive = inertia * v;
    drive = drive + leak * weights.rest;
    drive = drive + recurrent.drive;
    drive = drive + sensed.drive;
    at::Tensor conductance = inertia + leak + recurrent.conductance;
    conductance = conductance + sensed.conductance;
    conductance = conductance + 1e-8;
    v = drive / conductance;
  }
  return v;
}
}  // namespace detail

/// The potentials after the last step, from zero: [batch, units]. x: [batch, length, features].
inline at::Tensor liquid_sequence(const at::Tensor& x, const LiquidWeights& weights, std::int64_t unfolds) {
  const auto& [sensory, recurrent, leak, rest, capacitance] = weights;
  const std::array inputs{x,
                          sensory.weight,
                          sensory.slope,
                          sensory.midpoint,
                          sensory.reversal,
                          recurrent.weight,
                          recurrent.slope,
                          recurrent.midpoint,
                          recurrent.reversal,
                          leak,
                          rest,
                          capacitance};
  if (tuned() && detail::LiquidSequence::covers(inputs, unfolds)) return detail::LiquidSequence::run(inputs, unfolds);
  ran_stock("liquid_sequence");
  at::Tensor v = x.new_zeros({x.size(0), weights.leak.size(0)});
  for (const at::Tensor& step : x.unbind(1)) v = detail::liquid_step(v, step, weights, unfolds);
  return v;
}

/// A linear layer with one output. For this alone, cuBLAS's workspaces would take twice the memory of the tuned cell.
inline at::Tensor read_out(const at::Tensor& potentials, const Affine& head) {
  if (!tuned() || !potentials.is_cuda()) return linear(potentials, head);
  return (potentials * head.weight).sum(-1, true) + head.bias;
}

}  // namespace headroom::ops
