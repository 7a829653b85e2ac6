// Checks a model's first step, in one precision and with one choice of kernels, against the stock model in float64.
#pragma once

#include <headroom/measure/cpu_meter.hpp>
#include <headroom/measure/failure.hpp>
#include <headroom/measure/random_scope.hpp>
#include <headroom/models/convert.hpp>
#include <headroom/ops/dispatch.hpp>
#include <headroom/precision/f64.hpp>
#include <headroom/verify/float64.hpp>
#include <headroom/verify/model_step.hpp>

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>

#include <cstring>

namespace headroom::verify {

/// Builds the model in float32 on the device, from the global generator.
using ModelFactory = std::function<std::shared_ptr<Network>(const Json& options, c10::Device)>;
/// A batch of real data, on any device and in any floating type.
using BatchFactory = std::function<Batch(Network&, std::int64_t items)>;

struct ModelUnderTest {
  ModelFactory make;
  Json options = Json::object();  // a `grid` among them is made smaller
  BatchFactory data{};            // by default, the model's own random inputs
};

namespace detail {
class ModelCheck {
 public:
  ModelCheck(const ModelUnderTest& model, const Arithmetic& arithmetic, const Settings& settings, c10::Device device,
             const Heartbeat& heartbeat)
      : model_(model), arithmetic_(arithmetic), settings_(settings), device_(device), heartbeat_(heartbeat) {}

  Verification run() {
    for (;;) {
      try {
        return attempt();
      } catch (const std::exception& error) {
        const Failure failure = classify(error);
        if (failure.status == Status::error ? avoid(error) : shrink()) continue;
        Verification verdict;
        verdict.summary = in_float64_ && failure.status == Status::error
                              ? "Not verified, as the model does not run in float64: " +
                                    failure.message.substr(failure.message.rfind('\n') + 1)
                              : "Not verified: " + failure.message;
        return verdict;
      }
    }
  }

 private:
  struct Seed {
    StepError stock, tested;
    bool drew_random;
  };

  [[nodiscard]] bool tuned() const { return settings_.kernels == Kernels::tuned; }
  [[nodiscard]] bool training() const { return settings_.mode == Mode::train; }

  Verification attempt() {
    const bool had_cudnn = at::globalContext().userEnabledCuDNN();
    const auto restore = c10::make_scope_exit([&] { at::globalContext().setUserEnabledCuDNN(had_cudnn); });
    at::globalContext().setUserEnabledCuDNN(had_cudnn && cudnn_);
    const ops::KernelScope kernels(settings_.kernels, settings_.hopper);
    std::vector<StepError> tested, stock;
    bool random = false;
    while (std::ssize(tested) < (tuned() ? 5 : 3)) {
      Seed seed = compare(settings_.seed ^ std::ssize(tested));
      // Each type draws its own dropout masks, so a model that draws any starts again without them.
      if (seed.drew_random && std::exchange(train_mode_, false)) return attempt();
      random = random || seed.drew_random;
      tested.push_back(std::move(seed.tested));
      if (tuned()) stock.push_back(std::move(seed.stock));
    }
    const double finest = roundoff(arithmetic_.compute);
    const bool tf32 = device_.is_cuda() && arithmetic_.tf32 != AllowTf32::nowhere;
    const double coarsest = tf32 ? std::max(finest, tf32_roundoff) : finest;
    Verification verdict =
        judge_model(tested, stock, {arithmetic_.tf32 == AllowTf32::everywhere ? coarsest : finest, coarsest});
    describe(verdict, tested.size(), random, kernels);
    return verdict;
  }

  Seed compare(std::int64_t seed) {
    in_float64_ = false;
    const c10::Device place = reference_on_cpu_ ? c10::kCPU : device_;
    std::shared_ptr<Network> network = build(seed, device_, arithmetic_);
    const Batch batch = input(*network, seed);
    const std::shared_ptr<Network> reference = with_stock([&] { return build(seed, place, arithmetic_of<F64>); });
    copy_values(network->parameters(), reference->parameters());  // as rounded, so that only arithmetic differs
    copy_values(network->buffers(), reference->buffers());

    const auto step = [&](double& scale) { return scaled_step(*network, *reference, batch, seed, scale); };
    const StepValues tested = step(tested_scale_);
    if (tested.drew_random && train_mode_) return {{}, {}, true};
    const StepValues stock = tuned() ? with_stock([&] { return step(stock_scale_); }) : StepValues{};
    network.reset();

    in_float64_ = true;
    Batch doubles = batch;
    for (Tensor& tensor : doubles) tensor = tensor.to(place);
    const StepValues exact = with_stock(
        [&] { return seeded_step(*reference, convert(doubles, c10::kDouble), arithmetic_of<F64>, place, seed, 1); });
    return {tuned() ? compare_steps(stock, exact, *reference) : StepError{}, compare_steps(tested, exact, *reference),
            tested.drew_random};
  }

  template <class Work>
  static std::invoke_result_t<Work> with_stock(const Work& work) {
    const ops::KernelScope stock(Kernels::stock);
    return work();
  }

  static void copy_values(const std::vector<Tensor>& from, const std::vector<Tensor>& to) {
    const at::NoGradGuard no_gradients;
    for (std::size_t i = 0; i < from.size(); ++i) to.at(i).copy_(from[i]);
  }

  [[nodiscard]] std::shared_ptr<Network> build(std::int64_t seed, c10::Device device, const Arithmetic& arithmetic) {
    Json options = model_.options;
    for (std::size_t d = 0; d < grid_rank(); ++d) {
      Json& side = options["grid"][d];
      if (side.get<std::int64_t>() <= longest_side_) continue;
      side = longest_side_;
      grid_was_cut_ = true;
    }
    const RandomScope seeded(device, seed);
    std::shared_ptr<Network> network = model_.make(options, device);
    convert(*network, arithmetic);
    network->train(train_mode_);
    heartbeat_();
    return network;
  }

  [[nodiscard]] std::size_t grid_rank() const {
    const auto grid = model_.options.find("grid");
    const bool sizes = grid != model_.options.end() && grid->is_array() &&
                       std::all_of(grid->begin(), grid->end(), std::mem_fn(&Json::is_number_integer));
    return sizes ? grid->size() : 0;
  }

  Batch input(Network& network, std::int64_t seed) {
    const RandomScope seeded(device_, ~seed);  // not the numbers that the weights were drawn from
    if (items_ == 0) {
      // As many as are cheap: the gradients of a mean shrink with the batch, and may underflow only in a real one.
      const std::optional<Flops> flops = network.flops(load(network, 1));
      const std::int64_t affordable = fast_ ? 200'000'000'000 : 1'000'000'000;
      const std::int64_t items = flops ? affordable / std::max<std::int64_t>(flops->total(), 1) : 2;
      items_ = std::clamp<std::int64_t>(items, 2, fast_ ? 64 : 4);
    }
    return load(network, items_);
  }

  Batch load(Network& network, std::int64_t items) {
    Batch batch = model_.data ? model_.data(network, items) : network.batch(items, device_);
    const auto rank = static_cast<std::int64_t>(grid_rank());
    for (Tensor& tensor : batch) {
      for (std::int64_t d = 2; rank > 0 && tensor.dim() == rank + 2 && d < tensor.dim(); ++d) {
        if (!model_.data || tensor.size(d) <= longest_side_) continue;
        tensor = tensor.narrow(d, (tensor.size(d) - longest_side_) / 2, longest_side_).contiguous();
        grid_was_cut_ = true;
      }
      tensor = tensor.to(device_);
    }
    input_shape_ = batch.empty() ? std::vector{items} : batch.front().sizes().vec();
    return convert(std::move(batch), arithmetic_.param);
  }

  /// Halves `scale` while the gradients overflow, as loss scaling does before its first update.
  StepValues scaled_step(Network& network, const Network& untouched, const Batch& batch, std::int64_t seed,
                         double& scale) const {
    for (;; scale /= 2) {
      copy_values(untouched.buffers(), network.buffers());
      StepValues values = seeded_step(network, batch, arithmetic_, device_, seed, scale);
      if (!arithmetic_.scales_loss || scale < 0x1p-8 || !values.overflowed()) return values;
    }
  }

  StepValues seeded_step(Network& network, const Batch& batch, const Arithmetic& arithmetic, c10::Device device,
                         std::int64_t seed, double scale) const {
    const RandomScope seeded(device, seed);
    StepValues values = run_step(network, batch, arithmetic, device, training() ? std::optional(scale) : std::nullopt);
    heartbeat_();
    return values;
  }

  /// After running out of memory. Two items come before one, which a batch norm may refuse.
  bool shrink() {
    shrunk_ = true;
    if (items_ > 2) {
      items_ = std::max<std::int64_t>(items_ / 4, 2);
    } else if (grid_rank() > 0 && longest_side_ > 8) {
      longest_side_ /= 2;
    } else if (items_ == 2) {
      items_ = 1;
    } else {
      return !device_.is_cpu() && !std::exchange(reference_on_cpu_, true);
    }
    return true;
  }

  /// After an error that the check's own choices may have caused.
  bool avoid(const std::exception& error) {
    if (std::strstr(error.what(), "RNN backward can only be called in training mode") != nullptr) {
      return std::exchange(cudnn_, false);
    }
    // A deep network needs more than the smallest grid. Only one that refuses a grid outright is cheap to ask again.
    const bool refused = dynamic_cast<const InputError*>(&error) != nullptr;
    if (!grid_was_cut_ || shrunk_ || (longest_side_ >= 64 && !refused)) return false;
    longest_side_ *= 2;
    grid_was_cut_ = false;
    return true;
  }

  void describe(Verification& verdict, std::size_t seeds, bool random, const ops::KernelScope& kernels) const {
    const auto say = [&](bool holds, std::string_view sentence) {
      if (holds) verdict.summary += fmt::format(" {}", sentence);
    };
    say(true, fmt::format("Medians of {} seeds, on an input of {}{}{}.", seeds, fmt::join(input_shape_, "x"),
                          grid_was_cut_ ? ", cut from a larger grid" : "", shrunk_ ? ", as more did not fit" : ""));
    say(training() && !train_mode_, "The model draws random numbers in training, so it ran in evaluation mode.");
    say(random, "It draws random numbers even in evaluation mode, and they may differ between types.");
    say(!cudnn_, "cuDNN was off, since its recurrent layers have no gradients in that mode.");
    say(!kernels.stock_ops().empty(), fmt::format("In stock form: {}.", fmt::join(kernels.stock_ops(), ", ")));
    for (const std::string& note : kernels.notes()) say(true, note);
    verdict.figures["seeds"] = seeds;
    verdict.figures["input_shape"] = input_shape_;
    verdict.figures["reference"] = reference_on_cpu_ ? "cpu" : device_.str();
    if (training() && arithmetic_.scales_loss) verdict.figures["loss_scale"] = tested_scale_;
  }

  const ModelUnderTest& model_;
  const Arithmetic& arithmetic_;
  const Settings& settings_;
  c10::Device device_;
  const Heartbeat& heartbeat_;
  bool fast_ = has_fast_float64(device_);

  // How the check runs. These change until it can.
  std::int64_t items_ = 0, longest_side_ = fast_ ? 32 : 16;
  bool train_mode_ = training(), cudnn_ = true, reference_on_cpu_ = false;
  double tested_scale_ = arithmetic_.scales_loss ? 65536 : 1, stock_scale_ = tested_scale_;

  bool grid_was_cut_ = false, shrunk_ = false, in_float64_ = false;
  std::vector<std::int64_t> input_shape_;
};
}  // namespace detail

/// Fills in all but the Subject. A model that cannot be checked has not passed, and the summary says why.
inline Verification verify_model(
    const ModelUnderTest& model, const Arithmetic& arithmetic, const Settings& settings, c10::Device device,
    const Heartbeat& heartbeat = [] {}) {
  const c10::DeviceGuard guard(device);
  CpuMeter host(MemoryOptions{});  // so that too much float64 is an exception, and not the end of the process
  host.begin();
  return detail::ModelCheck(model, arithmetic, settings, device, heartbeat).run();
}

}  // namespace headroom::verify
