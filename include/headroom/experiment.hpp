// An experiment in C++: one precision, one model and one sweep, measured in the calling process.
#pragma once

#include <headroom/measure/device_choice.hpp>
#include <headroom/measure/fp8_support.hpp>
#include <headroom/measure/machine.hpp>
#include <headroom/measure/network_bench.hpp>
#include <headroom/measure/repeats.hpp>
#include <headroom/result/conditions.hpp>
#include <headroom/sweep/sweep.hpp>
#include <headroom/verify/model.hpp>

namespace headroom {

namespace detail {
/// The parts of an experiment that do not depend on its types.
class LocalRun {
 public:
  LocalRun(std::string_view model, const Json& options, const Arithmetic& arithmetic, const Settings& settings,
           bool model_has_fp8 = false)
      : arithmetic_(arithmetic), settings_(decode<Settings>(encode(settings))) {  // decoding checks them
    expect(settings.mode != Mode::load, "mode", "train or infer, since an Experiment loads no data", settings.mode);
    expect(!settings.is_parallel(), "ranks", "one plain process, since only the runner starts ranks", settings.ranks);
    result_.machine = describe_machine(!same_name(settings.device, "cpu"));
    const std::string id = resolve_device(settings.device, result_.machine);
    subject_ = {.workload = std::string(model),
                .model = std::string(model),
                .options = options,
                .precision = std::string(arithmetic.name),
                .kernels = std::string(name_of(settings.kernels)),
                .mode = std::string(name_of(settings.mode)),
                .device = id};
    check_fp8(arithmetic, model, model_has_fp8, device());
    result_.experiment = encode(settings);
    result_.experiment["precision"] = subject_.precision;
    (result_.experiment["model"] = {{"type", model}}).update(options);
    note_conditions(result_, settings, device());
    add_note(result_.notes, "Measured inside the calling program, whose own memory counts against the budget.");
  }

  [[nodiscard]] const DeviceInfo& device() const { return *result_.machine.find(subject_.device); }

  void check_numerics(const verify::ModelFactory& make) {
    result_.verifications.push_back(about(
        subject_, verify::verify_model({make, subject_.options}, arithmetic_, settings_, c10::Device(device().id))));
  }

  template <Sweep S>
  Result sweep(const typename S::Options& options, NetworkFactory make_network, SourceFactory make_source) && {
    (result_.experiment["sweep"] = {{"type", S::type}}).update(encode(options));
    NetworkBench bench(std::move(make_network), std::move(make_source), arithmetic_, settings_, device());
    const Measure once = [&](const Request& request) {
      Case measured = bench.measure(request, [] {});
      measured.isolation = Isolation::in_process;
      return measured;
    };
    const Measure repeated = [&](const Request& each) {
      return measure_repeatedly(each, settings_.timing.repeats, once);
    };
    drive(S(options), subject_, repeated, result_, [](const Case& /*measured*/) {});
    return std::move(result_);
  }

 private:
  Arithmetic arithmetic_;
  Settings settings_;
  Subject subject_;
  Result result_;
};
}  // namespace detail

template <Precision P, Model M, Sweep S>
struct Experiment {
  typename M::Options model{};
  typename S::Options sweep{};
  Settings settings{};

  /// Throws InputError for bad options. A case that fails is a status in the result.
  [[nodiscard]] Result run() const {
    const Json options = encode(decode<typename M::Options>(encode(model)));  // decoding checks them
    detail::LocalRun run(M::type, options, arithmetic_of<P>, settings, HasFp8<M>);
    if (settings.verify) run.check_numerics(make_model<M>);
    return std::move(run).sweep<S>(sweep, std::bind_front(make_model<M>, options), synthetic_source);
  }
};

}  // namespace headroom
