// Times one pass of a MIOpenDriver line in this process, and verifies it if the line asks for that.
#pragma once

#include <headroom/config/driver_line.hpp>
#include <headroom/measure/cpu_meter.hpp>
#include <headroom/measure/failure.hpp>
#include <headroom/measure/peak_rates.hpp>
#include <headroom/models/conv.hpp>
#include <headroom/precision/bf16.hpp>
#include <headroom/precision/f32.hpp>
#include <headroom/precision/f32_strict.hpp>
#include <headroom/precision/scope.hpp>
#include <headroom/result/result.hpp>
#include <headroom/result/statistics.hpp>
#include <headroom/verify/conv.hpp>
#include <headroom/verify/conv_text.hpp>

namespace headroom::verify {

struct DriverOptions {
  Kernels kernels = Kernels::stock;
  std::int64_t seed = 0;
  ReferencePlace reference = ReferencePlace::fastest;
  bool tf32 = false;  // lets `conv` round its operands to TF32, as PyTorch does by default
  HEADROOM_FIELDS(kernels, seed, reference, tf32)
};

struct PassOutcome {
  Case measured;
  std::optional<Verification> verification{};
};

/// Whether a float32 kernel drops the low bits of its operands. Being allowed to use TF32 does not mean that it does.
inline bool rounds_operands(const ConvTask& task, const ConvKernel& kernel) {
  constexpr double nudged = 1 + 0x1p-12;  // which TF32 cannot tell from 1
  ConvOperands operands = random_operands(task);
  operands.bias.reset();
  const at::Tensor& factor = (task.pass == ConvPass::forward ? operands.input : operands.output_grad).sign_();
  const at::Tensor before = kernel(task, operands);
  factor.mul_(nudged);
  const at::Tensor after = kernel(task, operands);
  const auto norm = [](const at::Tensor& tensor) { return at::linalg_vector_norm(tensor).item<double>(); };
  // An IEEE result follows the nudge to within float32's rounding, and is nearer to that than to no change.
  const double rounding = 8 * error_unit(roundoff(at::kFloat), task.terms()) * norm(before);
  return norm(at::sub(after, before, nudged)) > std::min(rounding, norm(after - before)) + 0x1p-20;
}

class ConvDriver {
 public:
  ConvDriver(const DriverOptions& options, DeviceInfo device)
      : options_(options), info_(std::move(device)), device_(info_.id), on_device_(device_) {}

  /// Running out of memory, or any other failure, is a status and not an exception.
  PassOutcome run(const DriverLine& line, ConvPass pass) {
    Arithmetic arithmetic = arithmetic_of_type(line.type);
    const ConvTask task{line.problem, line.batch, pass, arithmetic.param, device_};
    const at::NoGradGuard no_gradients;
    const Tf32Scope tf32(arithmetic.tf32);
    const ops::KernelScope kernels(options_.kernels);
    host_.begin();

    PassOutcome outcome{describe(line, pass)};
    Case& measured = outcome.measured;
    try {
      const RandomScope seeded(device_, options_.seed);
      std::vector<double> times = time(task, line.iterations);
      if (task.type == c10::kFloat) arithmetic.tf32 = find_arithmetic(task, measured);
      record(task, arithmetic, std::move(times), ops::tuned() && kernels.stock_ops().empty(), measured);
    } catch (const std::exception& error) {
      const Failure failure = classify(error);
      measured.status = failure.status;
      measured.message = failure.message;
    }
    measured.stock_ops = kernels.stock_ops();
    std::ranges::move(kernels.notes(), std::back_inserter(measured.notes));

    if (line.verify) {
      const Stopwatch clock;
      outcome.verification = check(task, arithmetic, measured);
      static_cast<Subject&>(*outcome.verification) = measured;
      outcome.verification->figures["batch"] = line.batch;
      outcome.verification->figures["seconds"] = clock.seconds();
    }
    return outcome;
  }

 private:
  [[nodiscard]] Arithmetic arithmetic_of_type(DriverType type) const {
    if (type == DriverType::fp32) return options_.tf32 ? arithmetic_of<F32> : arithmetic_of<F32Strict>;
    // No experiment trains in plain float16, so it has no policy.
    return type == DriverType::bf16 ? arithmetic_of<Bf16>
                                    : Arithmetic{"fp16", c10::kHalf, c10::kHalf, Bf16::tf32, false};
  }

  /// The case before it is measured. Its mode is the pass, which thus never joins a whole training step.
  [[nodiscard]] Case describe(const DriverLine& line, ConvPass pass) const {
    Case asked;
    asked.workload = workload_name(line.problem);
    asked.model = Conv::type;
    asked.options = encode(line.problem);
    asked.precision = arithmetic_of_type(line.type).name;
    asked.kernels = name_of(options_.kernels);
    asked.mode = name_of(pass);
    asked.device = info_.id;
    asked.batch = line.batch;
    asked.isolation = Isolation::in_process;
    return asked;
  }

  [[nodiscard]] std::vector<double> time(const ConvTask& task, std::int64_t iterations) const {
    const ConvOperands operands = random_operands(task);
    run_pass(task, operands);  // loads and chooses the kernel
    Timeline timeline(device_);
    timeline.mark();
    for (std::int64_t i = 0; i < iterations; ++i) {
      run_pass(task, operands);
      timeline.mark();
    }
    synchronize(device_);
    std::vector<double> times(iterations);
    for (std::size_t i = 0; i < times.size(); ++i) times[i] = timeline.ms_after(i);
    return times;
  }

  AllowTf32 find_arithmetic(const ConvTask& task, Case& measured) const {
    const bool rounds = rounds_operands(task, run_pass);
    measured.notes.emplace_back(!rounds         ? "The arithmetic was IEEE float32."
                                : options_.tf32 ? "The arithmetic was TF32."
                                                : "The arithmetic was TF32 or coarser, though IEEE was asked for.");
    return rounds ? AllowTf32::cudnn : AllowTf32::nowhere;
  }

  void record(const ConvTask& task, const Arithmetic& arithmetic, std::vector<double> times, bool in_half,
              Case& measured) const {
    const std::int64_t flops = task.problem.flops_per_item(task.pass);
    measured.step_ms = series_of(std::move(times));
    measured.items_per_s = 1e3 * static_cast<double>(task.batch) / measured.step_ms->median;
    measured.flops_per_item = flops;
    measured.tflops = 1e-12 * static_cast<double>(flops) * *measured.items_per_s;
    Flops kinds;
    (task.pass == ConvPass::bias_grad ? kinds.vector : in_half ? kinds.half : kinds.cudnn) = flops;
    measured.peak_tflops = peak_tflops(info_.name, arithmetic, kinds);
    if (measured.peak_tflops) measured.mfu = *measured.tflops / *measured.peak_tflops;
    measured.status = Status::ok;
  }

  Verification check(const ConvTask& task, const Arithmetic& arithmetic, const Case& measured) {
    std::optional<std::string> obstacle = measured.message;
    try {
      if (!obstacle) {
        if (!place_) place_ = reference_device(options_.reference, device_);
        return verify_conv(task, run_pass,
                           {.seed = options_.seed,
                            .reference = place_,
                            .tf32 = options_.tf32 && arithmetic.tf32 != AllowTf32::nowhere,
                            .is_stock = options_.kernels == Kernels::stock});
      }
    } catch (const std::exception& error) {
      obstacle = classify(error).message;
    }
    Verification verdict;
    verdict.summary = "Not verified: " + *obstacle;
    return verdict;
  }

  DriverOptions options_;
  DeviceInfo info_;
  c10::Device device_;
  c10::DeviceGuard on_device_;
  CpuMeter host_{MemoryOptions{}};  // so that too large a problem is an exception, and not the end of the process
  std::optional<c10::Device> place_;
};

}  // namespace headroom::verify
