// One Mamba-2 layer after its norm, with cuBLAS for the two projections.
#pragma once

#include <headroom/ops/mamba_weights.hpp>
#include <headroom/ops/tuned/mamba2/partial_sums.hpp>

namespace headroom::ops::fused_mamba {

template <class Record>
Tensor records(std::int64_t count, const Tensor& beside) {
  return at::empty({count, sizeof(Record)}, beside.options().dtype(at::kByte));
}

/// The gradient of a linear layer's weight, which is not rounded to the activations' type on its way.
inline Tensor weight_gradient(const Tensor& d_output, const Tensor& input, c10::ScalarType type) {
  return type == input.scalar_type() ? at::mm(d_output.t(), input) : at::mm(d_output.t(), input, type);
}

/// Appends rows of zeros up to a multiple of 16 bytes. cuBLAS takes twice as long on other sizes, whatever the pitch.
inline Tensor with_aligned_rows(const Tensor& weight) {
  const std::int64_t missing = kernels::round_up(weight.size(0), 16 / weight.element_size()) - weight.size(0);
  return missing == 0 ? weight : at::pad(weight, {0, 0, 0, missing});
}

/// A layer from its first projection to its last: the tensors that the backward pass needs, and both passes.
/// The states between chunks and the gated norm are made again rather than kept.
class Mixer {
 public:
  /// input: [rows, d_model], in the type of the products.
  Mixer(const Tensor& input, std::int64_t length, MambaWeights weights)
      : weights_(std::move(weights)),
        input_(input),
        types_(types_of(input, weights_.norm)),
        shape_{input.size(0) / length, static_cast<int>(length), static_cast<int>(weights_.heads()),
               static_cast<int>(weights_.head_dim()), static_cast<int>(weights_.state())} {}

  [[nodiscard]] variable_list kept() const { return {projected_, mixed_, steps_, y_}; }
  void restore(at::TensorList kept) {
    std::tie(projected_, mixed_, steps_, y_) = std::tie(kept[0], kept[1], kept[2], kept[3]);
  }

  Tensor forward(bool trains) {
    projected_ = rows_of(shape_.pitch());
    Tensor used = multiplied(projected_);
    at::mm_out(used, input_, weights_.in.t());
    mixed_ = rows_of(shape_.mixed());
    device::conv(on_, types_, shape_, filter(), address(projected_), address(mixed_));
    steps_ = records<device::Steps>(shape_.chunks() * shape_.heads, input_);
    device::steps(on_, types_, shape_, head_weights(), address(projected_), address<device::Steps>(steps_));
    y_ = rows_of(shape_.inner());
    device::scan(on_, types_, scan(device::scan_needs_states(on_, types_, shape_) ? states() : Tensor()), address(y_));
    if (!trains) mixed_.reset();
    const Tensor normed = trains ? rows_of(shape_.inner()) : y_;
    device::gate_norm(on_, types_, shape_, address(weights_.norm), address(projected_), address(y_), address(normed));
    return at::mm(normed, weights_.out.t());
  }

  /// The gradients of the input and of `in`, `out`, `norm`, the scan's weights and the convolution's.
  variable_list backward(const Tensor& d_update) {
    d_projected_ = at::empty_like(projected_);
    Tensor d_y = at::mm(d_update, weights_.out);
    const Tensor d_out = weight_gradient(d_update, gate_backward(d_y), weights_.norm.scalar_type());
    conv_backward(scan_backward(std::move(d_y)));
    variable_list gradients = sums_.finish(types_);
    const Tensor d_used = multiplied(d_projected_);
    d_used.slice(1, shape_.projected()).zero_();
    const Tensor d_in = weight_gradient(d_used, input_, weights_.norm.scalar_type()).slice(0, 0, shape_.projected());
    gradients.insert(gradients.begin(), {at::mm(d_used, weights_.in), d_in, d_out});
    return gradients;
  }

 private:
  [[nodiscard]] Tensor rows_of(std::int64_t width) const { return at::empty({shape_.rows(), width}, input_.options()); }
  [[nodiscard]] Tensor multiplied(const Tensor& rows) const { return rows.narrow(1, 0, weights_.in.size(0)); }
  [[nodiscard]] Tensor states() const { return at::empty({shape_.state_elements()}, input_.options()); }
  [[nodiscard]] device::Scan scan(const Tensor& states) const {
    return {shape_, address(mixed_), address<device::Steps>(steps_), address(states)};
  }
  [[nodiscard]] device::Filter filter() const { return {address(weights_.conv.weight), address(weights_.conv.bias)}; }
  [[nodiscard]] device::HeadWeights head_weights() const {
    return {address(weights_.scan.dt_bias), address(weights_.scan.a_log), address(weights_.scan.skip)};
  }

  /// Turns the gradient of the gated norm into y's, and returns that norm.
  Tensor gate_backward(const Tensor& gradient) {
    Tensor normed = rows_of(shape_.inner());
    device::gate_norm_backward(on_, types_, shape_, address(weights_.norm), address(projected_), address(y_),
                               address(gradient), address(normed), address(d_projected_),
                               sums_.add(weights_.norm, device::norm_parts(on_, shape_.rows())));
    return normed;
  }

  /// Returns the gradient of x, b and c.
  Tensor scan_backward(Tensor d_y) {
    const int groups = device::scan_groups(on_, shape_), keys = 2 * shape_.state;
    Tensor d_mixed = rows_of(shape_.mixed());
    const Tensor grouped = groups > 1 ? at::empty({groups, shape_.rows(), keys}, input_.options()) : Tensor();
    const Tensor step_sums =
        records<device::StepSums>(device::scan_passes(types_, shape_) * shape_.chunks() * shape_.bands(), input_);
    device::scan_backward(on_, types_, scan(states()),
                          {address(d_y), address(states()), address(d_mixed), address(grouped),
                           address<device::StepSums>(step_sums), groups});
    d_y.reset();
    if (groups > 1) {
      Tensor d_keys = d_mixed.narrow(1, shape_.inner(), keys);
      at::sum_out(d_keys, grouped, 0);
    }
    const auto by_chunk = [&](const Tensor& weight) { return sums_.add(weight, shape_.chunks()); };
    device::steps_backward(
        on_, types_, shape_, head_weights(), address<device::Steps>(steps_), address<device::StepSums>(step_sums),
        address(d_projected_),
        {by_chunk(weights_.scan.dt_bias), by_chunk(weights_.scan.a_log), by_chunk(weights_.scan.skip)});
    return d_mixed;
  }

  void conv_backward(const Tensor& d_mixed) {
    const auto by_block = [&](const Tensor& weight) { return sums_.add(weight, device::conv_parts(shape_)); };
    device::conv_backward(on_, types_, shape_, filter(), address(projected_), address(d_mixed), address(d_projected_),
                          {by_block(weights_.conv.weight), by_block(weights_.conv.bias)});
  }

  MambaWeights weights_;  // `in` and `out` have the input's type, and `in` has aligned rows
  Tensor input_;
  device::Types types_;
  device::Shape shape_;
  kernels::Launch on_ = here();
  Tensor projected_, mixed_, steps_, y_, d_projected_;
  PartialSums sums_;
};

struct Mix : torch::autograd::Function<Mix> {
  /// The input, and the weights in the order of `Mixer::backward`.
  static constexpr int operands = 9;

  static Mixer mixer_of(at::TensorList of, std::int64_t length) {
    return {of[0], length, {{}, of[1], {of[7], of[8]}, {of[4], of[5], of[6]}, of[3], of[2]}};
  }

  static Tensor of(const Tensor& input, std::int64_t length, const MambaWeights& w) {
    const variable_list all{input,        w.in,        w.out,         w.norm,     w.scan.dt_bias,
                            w.scan.a_log, w.scan.skip, w.conv.weight, w.conv.bias};
    return apply(at::TensorList(all), length, at::GradMode::is_enabled());
  }

  static Tensor forward(AutogradContext* context, at::TensorList given, std::int64_t length, bool trains) {
    variable_list saved = given.vec();
    Tensor &in = saved[1], &out = saved[2];
    in = with_aligned_rows(in.to(saved[0].scalar_type()));
    out = out.to(saved[0].scalar_type());
    Mixer mixer = mixer_of(saved, length);
    Tensor update = mixer.forward(trains);
    std::ranges::move(mixer.kept(), std::back_inserter(saved));
    context->save_for_backward(std::move(saved));
    context->saved_data["length"] = length;
    return update;
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_outputs) {
    expect_first_derivative();
    const variable_list saved = context->get_saved_variables();
    Mixer mixer = mixer_of(saved, context->saved_data["length"].toInt());
    mixer.restore(at::TensorList(saved).slice(operands));
    variable_list gradients = mixer.backward(d_outputs[0]);
    gradients.resize(operands + 2);  // none for `length` and `trains`
    return gradients;
  }
};

}  // namespace headroom::ops::fused_mamba
