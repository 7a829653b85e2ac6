// A residual block over volumes. It reads a concatenation from its parts, and keeps only the two convolutions' outputs,
// or with `recompute` nothing.
#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/tuned/resunet/norm_act.hpp>
#include <headroom/ops/tuned/resunet/shortcut.hpp>

namespace headroom::ops::volume {

/// A block's tensors in the order in which autograd gets them: these, a shortcut's two, and the parts of the input.
enum BlockInput { first_weight, first_bias, first_slope, second_weight, second_bias, last_slope, block_parameters };

class Block {
 public:
  Block(at::TensorList inputs, bool projects, c10::ScalarType type)
      : inputs_(inputs),
        first_part_(block_parameters + (projects ? 2 : 0)),
        type_(type),
        first_(inputs[first_weight], type),
        second_(inputs[second_weight], type) {
    if (projects) shortcut_.emplace(inputs[shortcut_weight], type);
  }

  /// The convolutions' outputs.
  struct Kept {
    Convolved first, second;
  };

  /// Leaves `kept` empty unless it `keeps`.
  [[nodiscard]] Tensor forward(Kept& kept, bool keeps) const {
    const Tensor skip = begin(kept);
    const Operand middle = activate(kept.first);
    if (!keeps) kept.first = {};
    const Convolved second = Convolved::of(second_, {middle});
    if (keeps) kept.second = second;
    const Tensor y = NormAct(second, inputs_[last_slope], skip).into(spare(second.values, !keeps));
    return unpacked(y, second_.outputs());
  }

  /// Remakes what `kept` lacks. Each tensor is freed or overwritten as early as can be: this is the model's peak.
  [[nodiscard]] variable_list backward(AutogradContext& context, Kept kept, Tensor dy) const {
    const bool remakes = !kept.first.values.defined();
    Tensor skip = begin(kept);
    Operand middle = activate(kept.first);
    if (remakes) kept.second = Convolved::of(second_, {middle});

    variable_list gradients(inputs_.size());
    Tensor d_second = spare(kept.second.values, remakes), d_skip = spare(skip, shortcut_.has_value());
    auto sums = NormAct(kept.second, inputs_[last_slope], skip).backward(packed(dy, type_), d_second, d_skip);
    dy = skip = kept.second.values = Tensor();
    gradients[last_slope] = sums.slope_gradient();
    if (shortcut_) gradients[shortcut_bias] = sums.skip_bias_gradient(shortcut_->outputs());

    Operand gradient(std::exchange(d_second, {}));
    gradients[second_weight] = second_.gradient(gradient, std::exchange(middle, {}));
    Tensor d_first = second_.input_gradient(std::exchange(gradient, {}), grid_of(d_skip));
    gradients[first_slope] = NormAct(kept.first, inputs_[first_slope]).backward(d_first, d_first).slope_gradient();
    kept.first = {};
    for (const int bias : {first_bias, second_bias}) gradients[bias] = at::zeros_like(inputs_[bias]);

    gradient = Operand(std::exchange(d_first, {}));
    reach_parts(context, gradient, d_skip, gradients);
    return gradients;
  }

 private:
  static constexpr int shortcut_weight = block_parameters, shortcut_bias = block_parameters + 1;

  [[nodiscard]] at::TensorList parts() const { return inputs_.slice(first_part_); }
  static Tensor spare(const Tensor& volume, bool may_overwrite) {
    return may_overwrite ? volume : at::empty_like(volume);
  }

  /// Runs what reads the input: the first convolution, unless it was kept, and the shortcut, which is returned.
  [[nodiscard]] Tensor begin(Kept& kept) const {
    if (!kept.first.values.defined()) kept.first = Convolved::of(first_, Joined::of(parts(), type_));
    return shortcut_ ? shortcut_->apply(parts(), inputs_[shortcut_bias]) : packed(parts()[0], type_);
  }

  [[nodiscard]] Operand activate(const Convolved& first) const {
    return Operand(NormAct(first, inputs_[first_slope]).into(at::empty_like(first.values)));
  }

  /// The gradients of the first convolution, the shortcut and the input.
  void reach_parts(AutogradContext& context, const Operand& d_first, const Tensor& d_skip,
                   variable_list& gradients) const {
    const Grid grid = grid_of(d_skip);
    gradients[first_weight] = first_.empty_gradient();
    if (shortcut_) gradients[shortcut_weight] = shortcut_->empty_gradient();
    for (std::int64_t i = 0, start = 0; i < std::ssize(parts()); start += parts()[i++].size(1)) {
      const std::int64_t count = parts()[i].size(1);
      const Tensor x = packed(parts()[i], type_);
      first_.over(start, count).write_gradient(d_first, Operand(x), gradients[first_weight].narrow(1, start, count));
      if (shortcut_) {
        shortcut_->over(start, count).write_gradient(d_skip, x, gradients[shortcut_weight].narrow(1, start, count));
      }
      if (!context.needs_input_grad(first_part_ + i)) continue;
      const Tensor direct = shortcut_ ? shortcut_->over(start, count).input_gradient(d_skip) : d_skip;
      gradients[first_part_ + i] = unpacked(first_.over(start, count).input_gradient(d_first, grid, direct), count);
    }
  }

  at::TensorList inputs_;
  std::size_t first_part_;
  c10::ScalarType type_;
  Filter first_, second_;
  std::optional<Shortcut> shortcut_;
};

struct ResidualBlock : torch::autograd::Function<ResidualBlock> {
  static Tensor forward(AutogradContext* context, at::TensorList inputs, bool projects, bool keeps) {
    const c10::DeviceGuard card(inputs.back().device());
    Block::Kept kept;
    Tensor y = Block(inputs, projects, product_type(inputs.back())).forward(kept, keeps);
    variable_list saved{kept.first.values, kept.first.moments, kept.second.values, kept.second.moments};
    saved.insert(saved.end(), inputs.begin(), inputs.end());
    context->save_for_backward(std::move(saved));
    context->saved_data["projects"] = projects;
    return y;
  }

  static variable_list backward(AutogradContext* context, variable_list& output_gradients) {
    expect_first_derivative();
    const variable_list saved = context->get_saved_variables();
    const Block block(at::TensorList(saved).slice(4), context->saved_data["projects"].toBool(),
                      output_gradients[0].scalar_type());
    variable_list gradients =
        block.backward(*context, {{saved[0], saved[1]}, {saved[2], saved[3]}}, std::exchange(output_gradients[0], {}));
    gradients.resize(gradients.size() + 2);  // for the two flags
    return gradients;
  }
};

}  // namespace headroom::ops::volume
