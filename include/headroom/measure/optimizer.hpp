// Adam, AdamW and SGD with PyTorch's defaults. Stock makes the calls that Python makes, and so holds the same
// temporaries; torch::optim loops over tensors instead, which is slower and leaner. Tuned uses our kernel, or
// LibTorch's fused one for weights that ours does not take.
#pragma once

#include <headroom/config/settings.hpp>
#include <headroom/models/network.hpp>

#include <cmath>
#include <set>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/optimizer_update.hpp>
#endif

namespace headroom {

class Optimizer {
 public:
  Optimizer(const std::vector<Tensor>& parameters, const OptimizerOptions& options, Kernels kernels)
      : options_(options), fused_(kernels == Kernels::tuned) {
    std::set<const c10::TensorImpl*> seen;  // tied weights are listed once for each module
    for (const Tensor& parameter : parameters) {
      if (parameter.requires_grad() && seen.insert(parameter.unsafeGetTensorImpl()).second)
        slots_.push_back({parameter});
    }
  }
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  ~Optimizer() { drop_gradients(); }

  void drop_gradients() {
    for (Slot& slot : slots_) slot.parameter.mutable_grad().reset();
  }

  [[nodiscard]] std::vector<Tensor> gradients() const {
    return defined([](const Slot& slot) { return slot.parameter.grad(); });
  }

  [[nodiscard]] std::vector<Tensor> state() const {
    std::vector<Tensor> tensors = defined(&Slot::mean);
    std::ranges::move(defined(&Slot::square), std::back_inserter(tensors));
    return tensors;
  }

  /// How many weights the last backward pass did not reach.
  [[nodiscard]] std::int64_t untrained() const {
    std::int64_t count = 0;
    for (const Slot& slot : slots_) count += slot.parameter.grad().defined() ? 0 : slot.parameter.numel();
    return count;
  }

  /// Skips the update where `overflowed` is 1. Stock reads that on the host, as Python does; fused does not.
  void step(const std::optional<Tensor>& overflowed = std::nullopt) {
    if (!fused_ && overflowed && overflowed->item<float>() != 0) return;
    const at::NoGradGuard no_grad;
    std::vector<Group> groups;
    for (Slot& slot : slots_) {
      const Tensor& parameter = slot.parameter;
      if (!parameter.grad().defined()) continue;
      const bool ours = uses_our_kernel(slot);
      // On the CPU, Python updates one tensor at a time.
      const auto joins = [&](const Group& group) {
        return group.ours == ours && group.weights[0].device() == parameter.device() &&
               group.weights[0].scalar_type() == c10::toRealValueType(parameter.scalar_type());
      };
      const auto found = fused_ || !parameter.is_cpu() ? std::ranges::find_if(groups, joins) : groups.end();
      add(found == groups.end() ? groups.emplace_back(Group{ours}) : *found, slot);
    }
    for (const Group& group : groups) {
      if (group.ours) {
        update_ours(group, overflowed);
      } else if (fused_) {
        update_fused(group, overflowed);
      } else {
        update_stock(group);
      }
    }
  }

 private:
  static constexpr double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, adamw_decay = 0.01;

  struct Slot {
    Tensor parameter, mean{}, square{}, device_count{};
    double count = 0;
  };
  struct Group {
    bool ours;
    std::vector<Tensor> weights{}, gradients{}, means{}, squares{}, device_counts{};
    std::vector<c10::Scalar> step_sizes{}, corrections{};
  };

  [[nodiscard]] std::vector<Tensor> defined(const std::function<Tensor(const Slot&)>& part) const {
    std::vector<Tensor> tensors;
    for (const Slot& slot : slots_) {
      if (Tensor tensor = part(slot); tensor.defined()) tensors.push_back(std::move(tensor));
    }
    return tensors;
  }

  static Tensor as_real(const Tensor& tensor) { return tensor.is_complex() ? at::view_as_real(tensor) : tensor; }

  [[nodiscard]] bool uses_our_kernel([[maybe_unused]] const Slot& slot) const {
#ifdef HEADROOM_KERNELS
    return fused_ && ops::updates_fused(slot.parameter);
#else
    return false;
#endif
  }

  static Tensor new_count(const Tensor& weight, [[maybe_unused]] bool ours) {
#ifdef HEADROOM_KERNELS
    if (ours) return ops::update_counts(weight);
#endif
    return weight.new_zeros({}, at::kFloat);
  }

  /// Without decay, AdamW is Adam.
  [[nodiscard]] double decay() const { return options_.type == OptimizerType::adamw ? adamw_decay : 0; }

  void add(Group& group, Slot& slot) const {
    const Tensor& weight = group.weights.emplace_back(as_real(slot.parameter));
    group.gradients.push_back(as_real(slot.parameter.grad()));
    if (options_.type == OptimizerType::sgd) return;
    if (!slot.mean.defined()) {
      slot.mean = at::zeros_like(weight);
      slot.square = at::zeros_like(weight);
      if (fused_) slot.device_count = new_count(weight, group.ours);
    }
    ++slot.count;
    group.means.push_back(slot.mean);
    group.squares.push_back(slot.square);
    group.device_counts.push_back(slot.device_count);
    group.step_sizes.emplace_back(-options_.lr / (1 - std::pow(beta1, slot.count)));
    group.corrections.emplace_back(std::sqrt(1 - std::pow(beta2, slot.count)));
  }

  void update_stock(const Group& group) const {
    if (options_.type == OptimizerType::sgd) return at::_foreach_add_(group.weights, group.gradients, -options_.lr);
    if (options_.type == OptimizerType::adamw) at::_foreach_mul_(group.weights, 1 - options_.lr * adamw_decay);
    at::_foreach_lerp_(group.means, group.gradients, 1 - beta1);
    at::_foreach_mul_(group.squares, beta2);
    at::_foreach_addcmul_(group.squares, group.gradients, group.gradients, 1 - beta2);
    const std::vector<Tensor> spread = at::_foreach_sqrt(group.squares);
    at::_foreach_div_(spread, group.corrections);
    at::_foreach_add_(spread, epsilon);
    at::_foreach_addcdiv_(group.weights, group.means, spread, group.step_sizes);
  }

  void update_fused(const Group& group, const std::optional<Tensor>& overflowed) const {
    if (options_.type == OptimizerType::sgd) {
      return at::_fused_sgd_(group.weights, group.gradients, {}, 0, 0, options_.lr, 0, false, false, false, {},
                             overflowed);
    }
    at::_foreach_add_(group.device_counts, 1);
    at::_fused_adamw_(group.weights, group.gradients, group.means, group.squares, {}, group.device_counts, options_.lr,
                      beta1, beta2, decay(), epsilon, false, false, {}, overflowed);
    if (overflowed) at::_foreach_sub_(group.device_counts, std::vector(group.device_counts.size(), *overflowed));
  }

  void update_ours([[maybe_unused]] const Group& group,
                   [[maybe_unused]] const std::optional<Tensor>& overflowed) const {
#ifdef HEADROOM_KERNELS
    ops::update_fused(group.weights, group.gradients, group.means, group.squares, group.device_counts,
                      {options_.type != OptimizerType::sgd, options_.lr, decay(), beta1, beta2, epsilon},
                      overflowed.value_or(Tensor()));
#endif
  }

  OptimizerOptions options_;
  bool fused_;
  std::vector<Slot> slots_;
};

}  // namespace headroom
