// One step of training or inference, with marks between its phases.
#pragma once

#include <headroom/measure/loss_scaler.hpp>
#include <headroom/measure/optimizer.hpp>
#include <headroom/measure/peers.hpp>
#include <headroom/measure/timeline.hpp>
#include <headroom/precision/scope.hpp>

namespace headroom {

struct PhaseTimes {
  double forward_ms = 0, backward_ms = 0, optimizer_ms = 0;
  std::optional<double> exposed_ms{};  // the end of the backward pass, with several ranks
};

class Step {
 public:
  Step(Network& network, const Arithmetic& arithmetic, const Settings& settings, c10::Device device,
       Peers* peers = nullptr)
      : network_(network),
        arithmetic_(arithmetic),
        device_(device),
        training_(settings.mode == Mode::train),
        optimizer_(network.parameters(), settings.optimizer, settings.kernels),
        timeline_(device) {
    network.train(training_);
    if (training_ && arithmetic.scales_loss) scaler_.emplace(device);
    if (training_ && peers != nullptr) exchange_ = peers->exchange(network);
  }

  /// Queues the step, and does not wait for it. Gradients accumulate over `batches`.
  void launch(const std::vector<Batch>& batches) {
    const at::AutoGradMode gradients(training_);
    optimizer_.drop_gradients();
    passes_ = batches.size();
    timeline_.restart();
    timeline_.mark();
    if (exchange_) exchange_->start_step();
    for (const Batch& batch : batches) {
      Tensor loss = forward(batch);
      loss_ = loss.detach();
      timeline_.mark();
      if (!training_) continue;
      if (passes_ > 1) loss = loss / static_cast<double>(passes_);
      backward(scaler_ ? scaler_->scaled(loss) : loss, &batch == &batches.back());
      timeline_.mark();
    }
    if (!training_) return;
    optimizer_.step(scaler_ ? std::optional(scaler_->unscale(optimizer_.gradients())) : std::nullopt);
    timeline_.mark();
  }

  // The rest describe the last step, once it has finished.

  [[nodiscard]] PhaseTimes times() const {
    PhaseTimes times;
    std::size_t mark = 0;
    for (std::size_t pass = 0; pass < passes_; ++pass) {
      times.forward_ms += timeline_.ms_after(mark++);
      if (training_) times.backward_ms += timeline_.ms_after(mark++);
    }
    if (training_) times.optimizer_ms = timeline_.ms_after(mark);
    if (exchange_) times.exposed_ms = exchange_->exposed_ms();
    return times;
  }

  [[nodiscard]] double loss() const { return loss_.item<double>(); }
  [[nodiscard]] bool scales_loss() const { return scaler_.has_value(); }
  [[nodiscard]] bool skipped_update() const { return scaler_ && scaler_->overflowed(); }
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }

 private:
  Tensor forward(const Batch& batch) {
    const AutocastScope autocast(device_.type(), arithmetic_);
    Tensor loss = network_.forward(batch);
    at::autocast::clear_cache();  // the scope would leave it, were the caller inside one too
    if (!loss.defined() || loss.numel() != 1) {
      throw std::runtime_error(fmt::format("the model must return its loss, one number, and returned the shape [{}]",
                                           fmt::join(loss.defined() ? loss.sizes() : at::IntArrayRef{0}, ", ")));
    }
    return loss;
  }

  void backward(const Tensor& loss, bool last) {
    if (exchange_ && last) return exchange_->backward(loss);
    network_.backward(loss);
  }

  Network& network_;
  Arithmetic arithmetic_;
  c10::Device device_;
  bool training_;
  Optimizer optimizer_;
  std::optional<LossScaler> scaler_;
  std::unique_ptr<GradientExchange> exchange_;
  Timeline timeline_;
  std::size_t passes_ = 0;
  Tensor loss_;
};

}  // namespace headroom
