// Measures a Network in this process.
#pragma once

#include <headroom/measure/cpu_meter.hpp>
#include <headroom/measure/cuda_meter.hpp>
#include <headroom/measure/failure.hpp>
#include <headroom/measure/peak_rates.hpp>
#include <headroom/measure/random_scope.hpp>
#include <headroom/measure/step_loop.hpp>

namespace headroom {

/// Builds the model in float32 on the device.
using NetworkFactory = std::function<std::shared_ptr<Network>(c10::Device)>;

/// From its options as a result holds them.
template <Model M>
std::shared_ptr<Network> make_model(const Json& options, c10::Device device) {
  return std::make_shared<M>(decode<typename M::Options>(options), device);
}

class NetworkBench final : public Bench {
 public:
  NetworkBench(NetworkFactory make_network, SourceFactory make_source, const Arithmetic& arithmetic, Settings settings,
               DeviceInfo device, Peers* peers = nullptr)
      : make_network_(std::move(make_network)),
        make_source_(std::move(make_source)),
        arithmetic_(arithmetic),
        settings_(std::move(settings)),
        info_(std::move(device)),
        device_(info_.id),
        peers_(peers),
        meter_(make_meter()) {}

  Case measure(const Request& request, const Heartbeat& heartbeat) override {
    Case measured = attempt(request, heartbeat);
    const bool over_budget = measured.memory.process_bytes > measured.memory.budget_bytes && measured.loss;
    const bool again = over_budget && meter_->cap_was_loose();
    const bool finished = ran(measured.status) || over_budget;  // a rank that did not is out of step with the rest
    if (peers_ != nullptr && finished ? peers_->any(again) : again) measured = attempt(request, heartbeat);
    if (measured.status == Status::oom) forget_times(measured);
    return measured;
  }

 private:
  [[nodiscard]] std::unique_ptr<Meter> make_meter() const {
#ifdef HEADROOM_CUDA
    if (device_.is_cuda()) return std::make_unique<CudaMeter>(device_, info_.pci_bus_id.value(), settings_.memory);
#endif
    return std::make_unique<CpuMeter>(settings_.memory);
  }

  Case attempt(const Request& request, const Heartbeat& heartbeat) {
    const ops::KernelScope kernels(settings_.kernels, settings_.hopper);
    const Tf32Scope tf32(arithmetic_.tf32);
    Case measured;
    try {
      if (request.fresh || request.purpose == Purpose::timed) network_.reset();
      run(request, heartbeat, measured);
    } catch (const std::exception& error) {
      Failure failure = classify(error, meter_->exhausted());
      meter_->read(measured);
      measured.status = failure.status;
      measured.message = std::move(failure.message);
      forget_times(measured);
      drop_unfinished_backward();
    }
    if (network_ && settings_.mode != Mode::load) count_weights(measured);
    measured.stock_ops = kernels.stock_ops();
    std::ranges::move(kernels.notes(), std::back_inserter(measured.notes));
    return measured;
  }

  void run(const Request& request, const Heartbeat& heartbeat, Case& measured) {
    const Stopwatch since_start;
    meter_->begin();
    if (peers_ != nullptr && peers_->connect()) meter_->begin();  // the cap must allow for what NCCL took
    // Probes share a model, which is slow to build in Python, unless it has kept tensors of the last size.
    if (network_ && meter_->allocated_now() > held_when_built_) {
      network_.reset();
      meter_->begin();
    }
    const RandomScope seeded(device_, settings_.seed);
    if (!network_) {
      std::shared_ptr<Network> network = make_network_(device_);
      convert(*network, arithmetic_);
      network_ = std::move(network);
      held_when_built_ = meter_->allocated_now();
    }
    const Share share = peers_ != nullptr ? peers_->share : Share{};
    if (peers_ != nullptr) peers_->copy_state(*network_);
    std::optional<RandomScope> own_inputs;  // and its own dropout
    if (share.rank > 0) own_inputs.emplace(device_, settings_.seed ^ (share.rank << 16));
    const auto source = make_source_({*network_, request.batch, device_, arithmetic_.param, settings_.seed, share});
    measured.notes = source->notes();
    const std::optional<Flops> flops = describe_input(*source, measured);
    heartbeat();
    meter_->reset_peaks();

    Step step(*network_, arithmetic_, settings_, device_, peers_);
    StepLoop loop({step, *source, *meter_, settings_, info_, request, heartbeat, peers_});
    loop.run(measured, since_start);
    meter_->read(measured);

    Memory& memory = measured.memory;
    memory.gradients_bytes = total(step.optimizer().gradients(), &Tensor::nbytes);
    memory.optimizer_bytes = total(step.optimizer().state(), &Tensor::nbytes);
    if (const auto untrained = step.optimizer().untrained(); untrained > 0 && settings_.mode == Mode::train) {
      measured.notes.push_back(
          fmt::format("{} trainable weights got no gradient, so they have no optimizer state either.", untrained));
    }
    memory.growth_bytes_per_step = loop.growth();
    if (flops) add_rates(*flops, measured);
    judge_memory(measured);
    if (settings_.mode == Mode::load) {
      measured.loss.reset();
      memory.gradients_bytes = memory.optimizer_bytes = std::nullopt;
    } else if (!measured.loss->first || !measured.loss->last || loop.never_updated()) {
      measured.status = Status::diverged;
      measured.message = measured.loss->first && measured.loss->last ? "the gradients overflow at every loss scale"
                                                                     : "the loss is not finite";
    }
  }

  /// A backward pass that fails leaves its other tasks, and their tensors, in autograd's queues until the next one.
  void drop_unfinished_backward() const {
    try {
      const Tensor nothing = at::empty({0}, device_).requires_grad_();
      nothing.backward(nothing.detach());
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): without a context, no later case runs here either
    }
  }

  /// After the steps, since a lazy module has no weights before them.
  void count_weights(Case& measured) const {
    Memory& memory = measured.memory;
    measured.parameters = total(network_->parameters(), &Tensor::numel);
    memory.weights_bytes = total(network_->parameters(), &Tensor::nbytes) + total(network_->buffers(), &Tensor::nbytes);
    if (!memory.gradients_bytes) return;
    memory.rest_bytes =
        *memory.allocated_bytes - *memory.weights_bytes - *memory.gradients_bytes - *memory.optimizer_bytes;
  }

  std::optional<Flops> describe_input(Source& source, Case& measured) const {
    const Batch batch = source.next();
    source.rewind(false);
    if (!batch.empty() && batch[0].dim() == 5 && batch[0].size(1) == 1 && batch[0].is_floating_point()) {
      measured.input = {batch[0].sizes().slice(2).vec(), batch[0][0].sum(at::kDouble).item<double>()};
    }
    const std::optional<Flops> flops = network_->flops(batch);
    if (flops) measured.flops_per_item = flops->total() * (settings_.mode == Mode::train ? 3 : 1);
    return flops;
  }

  void add_rates(const Flops& flops, Case& measured) const {
    if (!measured.items_per_s) return;
    measured.tflops = 1e-12 * static_cast<double>(*measured.flops_per_item) * *measured.items_per_s;
    measured.peak_tflops = settings_.peak_tflops ? settings_.peak_tflops : peak_tflops(info_.name, arithmetic_, flops);
    if (measured.peak_tflops) measured.mfu = *measured.tflops / *measured.peak_tflops;
  }

  /// Tied weights count once.
  static std::int64_t total(const std::vector<Tensor>& tensors, auto size_of) {
    std::set<const void*> seen;
    std::int64_t sum = 0;
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined() || tensor.is_sparse() || !seen.insert(tensor.const_data_ptr()).second) continue;
      sum += static_cast<std::int64_t>(std::invoke(size_of, tensor));
    }
    return sum;
  }

  NetworkFactory make_network_;
  SourceFactory make_source_;
  Arithmetic arithmetic_;
  Settings settings_;
  DeviceInfo info_;
  c10::Device device_;
  Peers* peers_;
  std::unique_ptr<Meter> meter_;
  std::shared_ptr<Network> network_;  // after the meter, so that it is freed first
  std::int64_t held_when_built_ = 0;
};

}  // namespace headroom
