// Python's `torch.utils.checkpoint`, which LibTorch lacks.
#pragma once

#include <headroom/ops/autograd.hpp>
#include <headroom/ops/dispatch.hpp>
#include <headroom/precision/scope.hpp>

#include <torch/csrc/autograd/autograd.h>

#include <functional>

namespace headroom::ops {

using Branch = std::function<at::Tensor(const at::Tensor&)>;

namespace detail {
/// A branch, bound to the autocast state in which it was first run.
class Replay : public torch::CustomClassHolder {
 public:
  Replay(Branch branch, c10::DeviceType device)
      : branch_(std::move(branch)),
        device_(device),
        autocasts_(at::autocast::is_autocast_enabled(device)),
        compute_(at::autocast::get_autocast_dtype(device)) {}

  at::Tensor operator()(const at::Tensor& x) const {
    const AutocastScope autocast(device_, autocasts_, compute_);
    return branch_(x);
  }

 private:
  Branch branch_;
  c10::DeviceType device_;
  bool autocasts_;
  c10::ScalarType compute_;
};

/// A scalar whose backward pass sends `gradient` into `output`. Were the two passed to `autograd::grad` instead,
/// both would live until it returned.
struct Seed : torch::autograd::Function<Seed> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& output, const at::Tensor& gradient) {
    context->save_for_backward({gradient});
    return output.new_empty({});
  }
  static variable_list backward(AutogradContext* context, const variable_list& /*ones*/) {
    return {context->get_saved_variables()[0], {}};
  }
};

struct Recompute : torch::autograd::Function<Recompute> {
  /// inputs: the branch's argument, then its parameters.
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs, const c10::intrusive_ptr<Replay>& replay) {
    context->save_for_backward(inputs.vec());
    save_object(context, replay);
    return (*replay)(inputs[0]);
  }

  static variable_list backward(AutogradContext* context, variable_list& output_gradients) {
    const auto replay = saved_object<Replay>(context);
    variable_list inputs = context->get_saved_variables(), wanted;
    inputs[0] = inputs[0].detach().requires_grad_(context->needs_input_grad(0));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (context->needs_input_grad(i)) wanted.push_back(inputs[i]);
    }

    const at::AutoGradMode record(true);
    const at::Tensor root = Seed::apply((*replay)(inputs[0]), std::exchange(output_gradients[0], {}));
    const variable_list found = torch::autograd::grad({root}, wanted);

    variable_list gradients(inputs.size() + 1);  // the last is for `replay`
    for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (context->needs_input_grad(i)) gradients[i] = found[next++];
    }
    return gradients;
  }
};
}  // namespace detail

/// `branch(x)`, keeping only `x`: the backward pass runs the branch again. The branch must draw no random numbers,
/// and `parameters` must be all that it uses, each once.
inline at::Tensor recompute(Branch branch, const at::Tensor& x, std::vector<at::Tensor> parameters) {
  ran_stock("recompute");
  if (!at::GradMode::is_enabled()) return branch(x);
  parameters.insert(parameters.begin(), x);
  return detail::Recompute::apply(at::TensorList(parameters),
                                  c10::make_intrusive<detail::Replay>(std::move(branch), x.device().type()));
}

}  // namespace headroom::ops
