// One node of the autograd graph for an op of many kernels. Autocast and autograd would spend a launch on each weight's
// cast and each bias's gradient; a pass spends one on all that it takes, and one on all that it sums.
#pragma once

#include <headroom/ops/tuned/tft/copies.hpp>
#include <headroom/ops/tuned/tft/products.hpp>

#include <functional>

namespace headroom::ops::tft {

inline bool fuses_rows(const Tensor& x, std::int64_t width) { return fuses(x) && width <= device::max_width; }

/// What has a gradient within a pass: a stack of its inputs, or a temporary. It is absent if `value` is undefined.
struct Operand {
  Tensor value{};
  std::size_t slot = 0;

  explicit operator bool() const { return value.defined(); }
  [[nodiscard]] c10::ScalarType type() const { return value.scalar_type(); }
  [[nodiscard]] float* floats() const { return address<float>(value); }
};

/// What a backward pass is given, and what it fills in. A gradient may have any type, and any view of its shape.
struct Gradients {
  std::vector<Tensor> outputs;  // dense, and in the outputs' types
  std::vector<Tensor> slots;

  Tensor& operator[](const Operand& operand) { return slots.at(operand.slot); }
  float* floats(const Operand& operand) { return operand ? address<float>((*this)[operand]) : nullptr; }
};

using Backward = std::function<void(Gradients&)>;

namespace detail {
struct Untracked {
  at::NoGradGuard no_gradients;
  c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
};

struct Layout {
  at::DimVector shape;
  at::TensorOptions options;
};

struct Tape : torch::CustomClassHolder {
  struct Slot {
    std::size_t inputs;
    Layout input;
    std::int64_t sums;  // how many zeros its gradient starts as
  };

  static std::int64_t padded(const Slot& slot) { return kernels::round_up(slot.sums, 8); }

  Gradients start(const std::vector<Tensor>& given) const {
    Copies copies;
    Gradients gradients;
    for (std::size_t i = 0; i < given.size(); ++i) {
      const auto& [shape, options] = outputs[i];
      gradients.outputs.push_back(given[i].defined() ? copies.dense(given[i], options.dtype().toScalarType())
                                                     : copies.zeros(shape, options));
    }
    std::int64_t total = 0, used = 0;
    for (const Slot& slot : slots) total += padded(slot);
    const Tensor zeros = copies.zeros({total}, outputs[0].options.dtype(at::kFloat));
    for (const Slot& slot : slots) {
      gradients.slots.push_back(slot.sums > 0 ? zeros.narrow(0, used, slot.sums) : Tensor());
      used += padded(slot);
    }
    copies.run();
    return gradients;
  }

  /// Each input's gradient is a view of its stack's, which autograd then keeps without a copy.
  [[nodiscard]] std::vector<Tensor> by_input(const Gradients& gradients) const {
    Copies copies;
    std::vector<Tensor> results;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const auto& [inputs, input, sums] = slots[i];
      if (inputs == 0) continue;
      const Tensor stacked = copies.dense(gradients.slots[i], input.options.dtype().toScalarType());
      for (const Tensor& part : stacked.view({static_cast<std::int64_t>(inputs), -1}).unbind()) {
        results.push_back(part.view(input.shape));
      }
    }
    copies.run();
    return results;
  }

  std::vector<Slot> slots;
  std::vector<Layout> outputs;
  std::vector<Tensor> results;  // only until autograd has them
  Backward backward;
};

struct Node : torch::autograd::Function<Node> {
  static std::vector<Tensor> forward(AutogradContext* context, at::TensorList /*inputs*/,
                                     const c10::intrusive_ptr<Tape>& tape) {
    context->set_materialize_grads(false);
    save_object(context, tape);
    return std::exchange(tape->results, {});
  }

  static std::vector<Tensor> backward(AutogradContext* context, const std::vector<Tensor>& given) {
    expect_first_derivative();
    const auto tape = saved_object<Tape>(context);
    TORCH_CHECK(tape->backward, "a tuned TFT overwrites what it saved, so its backward pass can run only once");
    const Untracked untracked;
    Gradients gradients = tape->start(given);
    std::exchange(tape->backward, nullptr)(gradients);
    std::vector<Tensor> results = tape->by_input(gradients);
    results.emplace_back();  // for `tape`
    return results;
  }
};
}  // namespace detail

/// Use: take the inputs, `copies.run()`, compute, and `finish`. In between, autograd and autocast are off.
class Pass {
 public:
  explicit Pass(const Tensor& x) : type(product_type(x)), trains(at::GradMode::is_enabled()), device_(x.device()) {
    untracked_.emplace();
  }

  /// [inputs, ...] in `as`. The backward pass must set its gradient.
  Operand take(at::TensorList inputs, c10::ScalarType as) {
    if (!inputs[0].defined()) return {};
    inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
    return add(copies.stack(inputs, as), inputs.size(), inputs[0]);
  }
  Operand take(at::TensorList inputs) { return take(inputs, type); }

  Operand temporary(at::IntArrayRef shape, c10::ScalarType as) {
    const Tensor value = empty(shape, as);
    return add(value, 0, value);
  }

  /// Makes the operand's gradient start as float32 zeros, for kernels to add to.
  Operand summed(const Operand& operand) {
    if (operand) tape_->slots[operand.slot].sums = operand.value.numel();
    return operand;
  }
  Operand take_summed(at::TensorList inputs) { return summed(take(inputs, at::kFloat)); }

  [[nodiscard]] Tensor empty(at::IntArrayRef shape, c10::ScalarType as) const {
    return at::empty(shape, at::TensorOptions(device_.current_device()).dtype(as));
  }

  /// `backward` holds what it needs, and is destroyed once it has run.
  std::vector<Tensor> finish(at::TensorList outputs, Backward backward) {
    for (const Tensor& output : outputs) {
      tape_->outputs.push_back({at::DimVector(output.sizes()), output.options()});
      tape_->results.push_back(output.variable_data());  // were `backward` to hold an output, neither would be freed
    }
    tape_->backward = std::move(backward);
    untracked_.reset();
    return detail::Node::apply(at::TensorList(inputs_), tape_);
  }

  const c10::ScalarType type;  // of the products' operands
  const bool trains;
  Copies copies;

 private:
  Operand add(const Tensor& value, std::size_t inputs, const Tensor& input) {
    tape_->slots.push_back({inputs, {at::DimVector(input.sizes()), input.options()}, 0});
    return {value, tape_->slots.size() - 1};
  }

  c10::DeviceGuard device_;
  std::optional<detail::Untracked> untracked_;
  std::vector<Tensor> inputs_;
  c10::intrusive_ptr<detail::Tape> tape_ = c10::make_intrusive<detail::Tape>();
};

}  // namespace headroom::ops::tft
