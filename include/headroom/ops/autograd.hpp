// What the ops with a backward pass of their own share.
#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

namespace headroom::ops {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Keeps one object that is no tensor for the backward pass.
template <class Object>
void save_object(AutogradContext* context, c10::intrusive_ptr<Object> object) {
  context->saved_data["object"] = c10::IValue::make_capsule(std::move(object));
}

template <class Object>
c10::intrusive_ptr<Object> saved_object(AutogradContext* context) {
  return c10::static_intrusive_pointer_cast<Object>(context->saved_data["object"].toCapsule());
}

/// For a backward pass that autograd cannot follow: a second derivative would leave it out without a word.
inline void expect_first_derivative() {
  TORCH_CHECK(!at::GradMode::is_enabled(), "tuned kernels have no second derivative; use stock ones");
}

}  // namespace headroom::ops
