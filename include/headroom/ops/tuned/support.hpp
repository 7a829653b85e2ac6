// What the tuned forms of ops share: whether our CUDA kernels apply, and how to call them.
#pragma once

#include <headroom/kernels/launch.hpp>
#include <headroom/ops/autograd.hpp>
#include <headroom/ops/dispatch.hpp>

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/core/DeviceGuard.h>
#include <c10/cuda/CUDAStream.h>

namespace headroom::ops {

/// Whether the tuned form was asked for, and `x` has a type and a card that the kernels support.
inline bool fuses(const at::Tensor& x) {
  const auto type = x.scalar_type();
  return tuned() && x.is_cuda() && (type == at::kFloat || type == at::kBFloat16 || type == at::kHalf) &&
         at::cuda::getDeviceProperties(x.device().index())->major >= 8;
}

/// Whether the kernels for the current card may use Hopper's instructions.
inline bool hopper() { return hopper_allowed() && at::cuda::getCurrentDeviceProperties()->major == 9; }

/// The current stream of the current card.
inline kernels::Launch here() {
  return {c10::cuda::getCurrentCUDAStream().stream(), at::cuda::getCurrentDeviceProperties()->multiProcessorCount,
          hopper()};
}

/// The type in which a product would take `x`. Ask in the forward pass: autocast is off in the backward one.
inline c10::ScalarType product_type(const at::Tensor& x) {
  return at::autocast::is_autocast_enabled(at::kCUDA) ? at::autocast::get_autocast_dtype(at::kCUDA) : x.scalar_type();
}

inline bool allows_tf32(at::Float32Op op) {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, op) == at::Float32Precision::TF32;
}

inline kernels::Type kernel_type(c10::ScalarType type) {
  TORCH_CHECK(type == at::kFloat || type == at::kBFloat16 || type == at::kHalf, "no tuned kernel takes ", type);
  return type == at::kFloat ? kernels::Type::f32 : type == at::kBFloat16 ? kernels::Type::bf16 : kernels::Type::f16;
}
inline kernels::Type kernel_type(const at::Tensor& x) { return kernel_type(x.scalar_type()); }

/// Null for an undefined tensor.
template <class T = void>
T* address(const at::Tensor& x) {
  return x.defined() ? static_cast<T*>(x.data_ptr()) : nullptr;
}

}  // namespace headroom::ops
