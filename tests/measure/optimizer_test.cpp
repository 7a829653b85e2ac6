// Our optimizer's kernel against LibTorch's fused one.
#include <headroom/measure/optimizer.hpp>
#include <headroom/ops/dispatch.hpp>

#include <torch/cuda.h>

#undef CHECK
#include <doctest/doctest.h>

namespace {
using namespace headroom;

/// More tensors than one launch takes: with ragged ends, transposed, off their alignment, and empty.
std::vector<Tensor> odd_weights(const at::TensorOptions& options) {
  std::vector<Tensor> weights{at::randn({70, 129}, options).t(),
                              at::randn({4, 6, 5, 3}, options).contiguous(at::MemoryFormat::ChannelsLast),
                              at::randn({5001}, options).slice(0, 1),
                              at::randn({0, 3}, options),
                              at::randn({3, 4096}, options),
                              at::randn({}, options)};
  for (const Tensor& piece : at::randn({520, 12}, options).unbind()) weights.push_back(piece);
  for (Tensor& weight : weights) weight = weight.detach().requires_grad_();
  return weights;
}

Tensor flat(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> rows;
  rows.reserve(tensors.size());
  for (const Tensor& tensor : tensors) rows.push_back(tensor.detach().flatten());
  return at::cat(rows).to(at::kDouble);
}

void compare(OptimizerType type, c10::ScalarType scalar, double tolerance) {
  at::manual_seed(0);
  const auto options = at::device(at::kCUDA).dtype(scalar);
  std::vector<Tensor> ours = odd_weights(options), theirs;
  theirs.reserve(ours.size());
  for (const Tensor& weight : ours)
    theirs.push_back(weight.detach().clone(at::MemoryFormat::Contiguous).requires_grad_());
  const Tensor start = flat(ours);
  Optimizer tested({ours}, {type, 0.25}, Kernels::tuned), reference({theirs}, {type, 0.25}, Kernels::tuned);

  for (std::size_t step = 0; step < 7; ++step) {
    for (std::size_t i = 0; i < ours.size(); ++i) {
      const bool idle = step < 2 && i % 3 == 1;  // its count then differs from the others'
      ours[i].mutable_grad() = theirs[i].mutable_grad() = idle ? Tensor() : at::randn(ours[i].sizes(), options);
      if (!idle && step % 2 == 0) ours[i].mutable_grad() = at::empty_like(ours[i]).copy_(theirs[i].grad());
    }
    std::optional<Tensor> overflowed;
    if (step >= 3) overflowed = at::full({}, step == 4 ? 1 : 0, options.dtype(at::kFloat));
    reference.step(overflowed);  // outside a KernelScope, no kernel is ours
    const ops::KernelScope kernels(Kernels::tuned);
    const Tensor before = flat(ours);
    tested.step(overflowed);
    CHECK(flat(ours).equal(before) == (step == 4));
  }
  const auto error = [](const Tensor& found, const Tensor& expected) {
    return ((found - expected).abs().max() / expected.abs().max()).item<double>();
  };
  CHECK(error(flat(ours) - start, flat(theirs) - start) < tolerance);
  if (type != OptimizerType::sgd) CHECK(error(flat(tested.state()), flat(reference.state())) < tolerance);
}

TEST_CASE("the tuned optimizer follows LibTorch's" * doctest::skip(!torch::cuda::is_available())) {
  for (const OptimizerType type : {OptimizerType::adam, OptimizerType::adamw, OptimizerType::sgd}) {
    CAPTURE(static_cast<int>(type));
    compare(type, at::kFloat, 2e-5);  // LibTorch takes 1 - beta2 in float32, which is this far off
    compare(type, at::kBFloat16, 0.03);
  }
}

}  // namespace
