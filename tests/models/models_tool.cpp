// Builds and runs models for the Python tests: a JSON request on each line of input, a JSON reply on each of output.
#include <headroom/models/liquid.hpp>
#include <headroom/models/mamba2.hpp>
#include <headroom/models/resunet.hpp>
#include <headroom/models/tft.hpp>
#include <headroom/models/vit.hpp>

#include <ATen/Parallel.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <torch/serialize.h>

#include <fstream>
#include <iostream>

namespace {

using namespace headroom;
namespace vit = models::vit;
using NamedTensors = c10::Dict<std::string, Tensor>;

struct Request {
  std::string type{};
  Json options = Json::object();
  std::optional<vit::Architecture> architecture{};  // replaces a ViT's variant
  std::string device = "cpu", dtype = "float32";
  std::optional<std::string> autocast{};
  Kernels kernels = Kernels::stock;
  bool hopper = true, ieee = false;  // `ieee` keeps TF32 out of convolutions and LSTMs too
  bool fp8 = false, logits = false;  // for a ViT; `logits` saves them beside the loss
  std::vector<double> earlier{};     // passes before the one that counts, each with its loss multiplied by one of these
  std::optional<Mode> mode{};        // empty to build the model without running it
  std::int64_t items = 1;            // of the model's own batch
  std::optional<std::string> load{};  // a state_dict, and a batch under the names 0, 1, ...
  std::optional<std::string> save{};  // the loss and the gradients of a run; otherwise what `load` reads
  HEADROOM_FIELDS(type, options, architecture, device, dtype, autocast, kernels, hopper, ieee, fp8, logits, earlier,
                  mode, items, load, save)
};

/// The size of each allocation and, negated, of each release: what Python's profiler records.
struct MemoryEvents : c10::MemoryReportingInfoBase {
  void reportMemoryUsage(void* /*data*/, std::int64_t bytes, std::size_t /*allocated*/, std::size_t /*reserved*/,
                         c10::Device /*device*/) override {
    sizes.push_back(bytes);
  }
  [[nodiscard]] bool memoryProfilingEnabled() const override { return true; }

  std::vector<std::int64_t> sizes;
};

struct Warnings : c10::WarningHandler {
  void process(const c10::Warning& warning) override { messages.push_back(warning.msg()); }

  std::vector<std::string> messages;
};

template <Model M>
void build_if_named(const Request& request, std::unique_ptr<Network>& network, Json& reply) {
  if (request.type != M::type) return;
  const auto options = decode<typename M::Options>(request.options);
  reply["options"] = encode(options);
  if constexpr (std::same_as<M, ViT>) {
    reply["architecture"] = encode(vit::architecture_of(options.variant));
    if (request.architecture) {
      network = std::make_unique<M>(*request.architecture, options.classes, options.image_size, request.device,
                                    options.recompute);
      return;
    }
  }
  network = std::make_unique<M>(options, request.device);
}

template <Model... Ms>
std::unique_ptr<Network> build(const Request& request, Json& reply) {
  std::unique_ptr<Network> network;
  (build_if_named<Ms>(request, network, reply), ...);
  if (!network) throw InputError("unknown model " + request.type);
  return network;
}

torch::OrderedDict<std::string, Tensor> state_of(const Network& network) {
  auto state = network.named_parameters();
  state.update(network.named_buffers());
  return state;
}

Batch load(const std::string& path, Network& network, c10::Device device) {
  std::vector<char> bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  const auto tensors = torch::pickle_load(bytes).toGenericDict();
  const at::NoGradGuard no_grad;
  for (const auto& item : state_of(network)) item.value().copy_(tensors.at(item.key()).toTensor());
  Batch batch;
  while (tensors.contains(std::to_string(batch.size()))) {
    batch.push_back(tensors.at(std::to_string(batch.size())).toTensor().to(device));
  }
  return batch;
}

void save(const std::string& path, const NamedTensors& tensors) {
  NamedTensors copies;
  for (const auto& item : tensors) copies.insert(item.key(), item.value().detach().cpu());
  const std::vector<char> bytes = torch::pickle_save(copies);
  std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
}

c10::ScalarType scalar_type(const std::string& name) { return c10::getStringToDtypeMap().at(name); }

AutocastScope autocast_for(const Request& request, const Batch& batch) {
  return {batch[0].device().type(), request.autocast.has_value(),
          scalar_type(request.autocast.value_or(request.dtype))};
}

Tensor step(const Request& request, Network& network, const Batch& batch, double factor = 1) {
  const bool trains = request.mode == Mode::train;
  const at::AutoGradMode gradients(trains);
  network.train(trains);
  Tensor loss;
  {
    const AutocastScope autocast = autocast_for(request, batch);
    loss = network.forward(batch);
  }
  if (trains) (factor == 1 ? loss : loss * factor).backward();
  return loss;
}

NamedTensors run(const Request& request, Network& network, const Batch& batch, Json& reply) {
  const ops::KernelScope kernels(request.kernels, request.hopper);
  const Tf32Scope tf32(request.ieee ? AllowTf32::nowhere : AllowTf32::cudnn);
  for (const double factor : request.earlier) {
    step(request, network, batch, factor);
    network.zero_grad();
  }
  const auto events = std::make_shared<MemoryEvents>();
  NamedTensors results;
  {
    std::optional<c10::DebugInfoGuard> record;
    if (batch.at(0).is_cpu()) record.emplace(c10::DebugInfoKind::PROFILER_STATE, events);
    results.insert("loss", step(request, network, batch));
  }
  if (request.logits) {
    const at::NoGradGuard no_grad;
    const AutocastScope autocast = autocast_for(request, batch);
    results.insert("logits", dynamic_cast<ViT&>(network).logits(batch[0]));
  }
  for (const auto& item : network.named_parameters()) {
    if (item->grad().defined()) results.insert(item.key(), item->grad());
  }
  reply.update({{"memory", events->sizes}, {"stock_ops", kernels.stock_ops()}, {"notes", kernels.notes()}});
  return results;
}

Json answer(const Request& request) {
  Warnings warnings;
  const c10::WarningUtils::WarningHandlerGuard catch_warnings(&warnings);
  at::manual_seed(0);
  Json reply = Json::object();
  const auto network = build<ResUNet, ViT, TFT, Mamba2, Liquid>(request, reply);
  const c10::Device device(request.device);
  if (request.dtype != "float32") network->to(scalar_type(request.dtype));
  if (request.fp8) network->use_fp8();
  const Batch batch = request.load ? load(*request.load, *network, device) : network->batch(request.items, device);

  NamedTensors tensors;
  for (const auto& item : state_of(*network)) tensors.insert(item.key(), item.value());
  for (std::size_t i = 0; i < batch.size(); ++i) tensors.insert(std::to_string(i), batch[i]);
  for (const auto& item : tensors) reply["shapes"].push_back({item.key(), item.value().sizes().vec()});
  if (request.mode) tensors = run(request, *network, batch, reply);
  if (request.save) save(*request.save, tensors);

  const ops::KernelScope kernels(request.kernels, request.hopper);
  const Flops flops = network->flops(batch).value();
  reply["flops"] = {{"matrix", flops.matrix}, {"cudnn", flops.cudnn}, {"vector", flops.vector}};
  if (flops.float_lstm > 0) reply["flops"]["float_lstm"] = flops.float_lstm;
  reply["warnings"] = warnings.messages;
  return reply;
}

}  // namespace

int main() {
  at::set_num_threads(1);
  c10::WarningUtils::set_warnAlways(true);
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = answer(decode<Request>(Json::parse(line)));
    } catch (const InputError& error) {
      reply = {{"refused", error.what()}};
    } catch (const std::exception& error) {
      reply = {{"failed", error.what()}};
    }
    std::cout << json_text(reply) << '\n' << std::flush;
  }
}
