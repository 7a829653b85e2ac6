// The time from a backward pass's last gradient to its end, which is spent waiting for the other ranks.
#pragma once

#include <headroom/measure/timeline.hpp>

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

#include <atomic>

namespace headroom::ranks {

/// The Reducer waits in a callback that its last gradient queues. With reentrant checkpointing that is at the end of an
/// inner pass, so each gradient queues one of ours too. Make this before the Reducer, so that ours come first.
class ExposedTime {
 public:
  ExposedTime(const std::vector<at::Tensor>& weights, c10::Device device) : timeline_(device) {
    namespace autograd = torch::autograd;
    const auto on_gradient = [this](const autograd::variable_list& outputs, const autograd::variable_list& /*inputs*/) {
      unmarked_ = true;
      autograd::Engine::get_default_engine().queue_callback([this] {
        if (unmarked_.exchange(false)) start();
      });
      return outputs;
    };
    for (const at::Tensor& weight : weights) {
      const Node node = autograd::impl::grad_accumulator(weight);
      hooks_.emplace_back(node, node->add_post_hook(std::make_unique<autograd::utils::LambdaPostHook>(on_gradient)));
    }
  }
  ExposedTime(const ExposedTime&) = delete;
  ExposedTime& operator=(const ExposedTime&) = delete;
  ~ExposedTime() {
    for (const auto& [node, key] : hooks_) node->del_post_hook(key);
  }

  /// Around the backward pass.
  void start() {
    timeline_.restart();
    timeline_.mark();
  }
  void stop() { timeline_.mark(); }

  /// Call `synchronize` first.
  [[nodiscard]] double ms() const { return timeline_.ms_after(0); }

 private:
  using Node = decltype(torch::autograd::impl::grad_accumulator(at::Tensor()));

  Timeline timeline_;
  std::atomic<bool> unmarked_ = false;
  std::vector<std::pair<Node, std::uintptr_t>> hooks_;
};

}  // namespace headroom::ranks
