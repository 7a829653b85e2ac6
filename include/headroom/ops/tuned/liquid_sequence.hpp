// The liquid cell as one autograd node, on the CPU or a card. It computes in float32 whatever the type of its tensors.
#pragma once

#include <headroom/kernels/liquid/cpu.hpp>
#include <headroom/ops/autograd.hpp>
#include <headroom/ops/tuned/scratch.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/kernels/liquid/launchers.hpp>
#include <headroom/ops/tuned/support.hpp>
#endif

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/stable/c/shim.h>

namespace headroom::ops::detail {

/// `inputs` are x, and then the parameters in the order of `kernels::liquid::Parameters`.
class LiquidSequence : public torch::autograd::Function<LiquidSequence> {
 public:
  static bool covers(at::TensorList inputs, std::int64_t unfolds) {
    const at::Tensor& x = inputs[0];
    if (x.dim() != 3 || x.numel() == 0 || inputs.back().numel() == 0 || unfolds < 1) return false;
    if (x.requires_grad() && at::GradMode::is_enabled()) return false;
    const std::int64_t units = inputs.back().numel();
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      const auto shape = i > 8 ? std::vector{units} : std::vector{i > 4 ? units : x.size(2), units};
      if (inputs[i].sizes() != shape || inputs[i].dtype() != x.dtype() || inputs[i].device() != x.device())
        return false;
    }
#ifdef HEADROOM_KERNELS
    if (fuses(x)) return true;
#endif
    return x.is_cpu() && (x.scalar_type() == at::kFloat || at::isReducedFloatingType(x.scalar_type()));
  }

  static at::Tensor run(at::TensorList inputs, std::int64_t unfolds) {
    const bool trains = at::GradMode::is_enabled() && std::ranges::any_of(inputs, &at::Tensor::requires_grad);
    variable_list floats;
    for (const at::Tensor& input : inputs) floats.push_back(input.to(at::kFloat).contiguous());
    return apply(at::TensorList(floats), unfolds, trains).to(inputs[0].scalar_type());
  }

  static at::Tensor forward(AutogradContext* context, at::TensorList inputs, std::int64_t unfolds, bool trains) {
    const at::Tensor& x = inputs[0];
    const std::int64_t steps = x.size(1) * unfolds, units = inputs.back().numel();
    variable_list saved = inputs.vec();
    const at::Tensor potentials = x.new_empty({trains ? steps + 1 : 2, x.size(0), units});
    saved.push_back(potentials);
    saved.push_back(trains ? x.new_empty({steps, x.size(0), units}) : at::Tensor());
    const kernels::liquid::Sequence sequence = sequence_of(saved, unfolds);
    on_device_of(x, [&](auto& device) { forward_on(device, sequence); });
    context->save_for_backward(saved);
    context->saved_data["unfolds"] = unfolds;
    return potentials[sequence.history.slot(steps)].clone();
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    expect_first_derivative();
    const variable_list saved = context->get_saved_variables();
    const at::Tensor gradient = output_gradients[0].contiguous();
    variable_list gradients(1 + parameter_count + 2);  // none for x, nor for the two plain arguments
    for (std::size_t i = 1; i <= parameter_count; ++i) gradients[i] = at::empty_like(saved[i]);
    const kernels::liquid::Sequence sequence = sequence_of(saved, context->saved_data["unfolds"].toInt());
    on_device_of(gradient, [&](auto& device) {
      backward_on(device, sequence, gradient.const_data_ptr<float>(), parameters_of(gradients));
    });
    return gradients;
  }

 private:
  static constexpr std::size_t parameter_count = 11;

  static kernels::liquid::Parameters parameters_of(const variable_list& inputs) {
    const auto at = [&](std::size_t i) { return inputs[i].data_ptr<float>(); };
    return {{at(1), at(2), at(3), at(4)}, {at(5), at(6), at(7), at(8)}, at(9), at(10), at(11)};
  }

  /// `saved` is the inputs, and then the history.
  static kernels::liquid::Sequence sequence_of(const variable_list& saved, std::int64_t unfolds) {
    const at::Tensor &x = saved[0], &potentials = saved[parameter_count + 1], &inverses = saved[parameter_count + 2];
    return {{x.size(0), x.size(1), c10::checked_convert<int>(x.size(2), "int"),
             c10::checked_convert<int>(potentials.size(2), "int"), c10::checked_convert<int>(unfolds, "int")},
            parameters_of(saved),
            x.const_data_ptr<float>(),
            {potentials.data_ptr<float>(), inverses.defined() ? inverses.data_ptr<float>() : nullptr}};
  }

  /// On LibTorch's threads. `at::parallel_for` would use only one, unless the caller were built with OpenMP.
  static void share(std::int64_t count, kernels::liquid::Threads::Range range) {
    const auto call = [](std::int64_t first, std::int64_t end, void* work) {
      (*static_cast<decltype(range)*>(work))(first, end);
    };
    TORCH_CHECK(torch_parallel_for(0, count, 1, call, &range) == AOTI_TORCH_SUCCESS,
                "the liquid cell's threads failed");
  }

  static void on_device_of(const at::Tensor& x, const auto& work) {
    namespace liquid = kernels::liquid;
    const c10::DeviceGuard guard(x.device());
    const kernels::Allocate allocate = scratch_beside(x);
#ifdef HEADROOM_KERNELS
    if (x.is_cuda()) {
      const liquid::OnCard card{here(), allocate};
      return work(card);
    }
#endif
    const liquid::Threads threads{at::get_num_threads(), share};
    const auto with = [&]<class Set>(Set /*set*/) {
      liquid::Cpu<Set> cpu(threads, allocate);
      work(cpu);
    };
#ifdef __x86_64__
    // LibTorch's choice, which ATEN_CPU_CAPABILITY can lower.
    const std::string capability = at::get_cpu_capability();
    if (capability == "AVX512") return with(liquid::Avx512{});
    if (capability == "AVX2") return with(liquid::Avx2{});
#endif
    with(liquid::Baseline{});
  }
};

}  // namespace headroom::ops::detail
