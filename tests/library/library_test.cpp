#include <headroom/command/program.hpp>
#include <headroom/find_batch_size.hpp>
#include <headroom/precision/bf16.hpp>
#include <headroom/precision/bf16_mixed.hpp>
#include <headroom/precision/fp8.hpp>
#include <headroom/precision/tf32.hpp>
#include <headroom/result/file.hpp>

#include <torch/cuda.h>
#include <torch/nn/modules/linear.h>

#undef CHECK
#include <doctest/doctest.h>

using namespace headroom;

namespace {

/// Has all that a search could disturb: weights, buffers that training changes, a counter and dropout.
struct Tower : torch::nn::Module {
  explicit Tower(c10::Device device)
      : weight(register_parameter("weight", at::randn({64, 64}, device))),
        mean(register_buffer("mean", at::zeros({64}, device))),
        variance(register_buffer("variance", at::ones({64}, device))),
        count(register_buffer("count", at::zeros({}, at::device(device).dtype(at::kLong)))) {}

  Tensor loss(const Batch& batch) {
    count += 1;
    const Tensor normed =
        at::batch_norm(batch[0].matmul(weight).flatten(0, 1), {}, {}, mean, variance, is_training(), 0.1, 1e-5, false);
    return at::dropout(normed, 0.5, is_training()).square().mean();
  }

  Tensor weight, mean, variance, count;
  std::shared_ptr<Module> frozen = register_module("frozen", std::make_shared<Module>());
};

Batch inputs(std::int64_t items, c10::Device device) { return {at::randn({items, 4096, 64}, device)}; }

/// Everything that the call promises to leave alone.
Json state_of(Tower& tower, c10::Device device) {
  const auto digest = [](const Tensor& tensor) {
    const Tensor values = tensor.detach().cpu().to(at::kDouble).flatten();
    return Json{(values * at::arange(1, values.numel() + 1)).sum().item<double>(), c10::toString(tensor.scalar_type())};
  };
  Json state{{"modes", {tower.is_training(), tower.frozen->is_training()}},
             {"autocast", at::autocast::is_autocast_enabled(device.type())},
             {"gradient", digest(tower.weight.grad())},
             {"cpu_allocator", c10::GetCPUAllocator() == c10::GetDefaultCPUAllocator()}};
  for (const Tensor& tensor : {tower.weight, tower.mean, tower.variance, tower.count}) {
    state["tensors"].push_back({digest(tensor), reinterpret_cast<std::uintptr_t>(tensor.data_ptr())});
  }
  for (const c10::Device each : {device, c10::Device(c10::kCPU)}) {
    state["random"].push_back(digest(at::globalContext().defaultGenerator(each).get_state()));
  }
  for (const auto op : {at::Float32Op::MATMUL, at::Float32Op::CONV, at::Float32Op::RNN}) {
    state["tf32"].push_back(at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
                            at::Float32Precision::TF32);
  }
#ifdef HEADROOM_CUDA
  if (device.is_cuda()) {
    state["allocator"] = {cuda_allocator::getMemoryFraction(0),
                          cuda_allocator::getDeviceStats(0).allocated_bytes[0].current,
                          c10::cuda::getCurrentCUDAStream().id()};
  }
#endif
  return state;
}

void check_search_leaves_no_trace(c10::Device device) {
  Tower tower(device);
  tower.loss(inputs(2, device)).backward();
  tower.frozen->eval();
  const Json before = state_of(tower, device);
  const auto loss = [&](const Batch& batch) { return tower.loss(batch); };
  const Settings settings{.memory = {.budget = Bytes{device.is_cuda() ? 2 * GiB : host::resident_bytes() + 200 * MiB}},
                          .timing = {.steps = 1}};

  const Recommendation found = find_batch_size<Tf32>(tower, inputs, loss, {}, settings);
  CAPTURE(found.reason);
  CHECK((found.bound == Bound::memory && found.safe > 1 && found.safe < found.largest));
  CHECK(found.device == device.str());
  CHECK(state_of(tower, device) == before);

  CHECK(find_batch_size<Bf16>(tower, inputs, loss, {.max = 4}, settings).safe == 4);
  CHECK(state_of(tower, device) == before);

  int calls = 0;
  const auto failing = [&](const Batch& batch) { return ++calls == 3 ? throw std::logic_error("a bug") : loss(batch); };
  const Recommendation broken = find_batch_size<Bf16Mixed>(tower, inputs, failing, {}, settings);
  CHECK((!broken.safe && broken.reason.ends_with("a bug")));
  CHECK(state_of(tower, device) == before);

  const auto throwing = [&](const Batch& batch) { return ++calls == 6 ? throw 1 : loss(batch); };
  CHECK_THROWS_AS(find_batch_size<Bf16>(tower, inputs, throwing, {}, settings), int);
  CHECK(state_of(tower, device) == before);
}

/// The search of the manual's own runner, whose model is a linear layer under a squared error.
Result search_in_runner(std::int64_t width, std::int64_t budget) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::temp_directory_path() / fmt::format("headroom-library-{}", getpid());
  fs::create_directory(folder);
  const auto clear = c10::make_scope_exit([&] { fs::remove_all(folder); });
  std::ofstream(folder / "search.toml") << fmt::format(
      "device = 'cpu'\nmodel = {{type = 'regression', width = {}}}\nmemory.budget = '{} KiB'\ntiming.steps = 1", width,
      budget / KiB);
  const fs::path runner = fs::read_symlink("/proc/self/exe").replace_filename("example_own_runner");
  command::Program program({{runner, "search.toml", "--out", "out"}, command::inherited_variables(), folder},
                           "/dev/null");
  REQUIRE(program.ends_within(300'000));
  REQUIRE(program.finish().status == 0);
  return load_result(folder / "out");
}

}  // namespace

TEST_CASE("a search on the CPU leaves the program as it was") { check_search_leaves_no_trace(c10::kCPU); }

// Before the card's test: CUDA's libraries would add gigabytes to the room that is searched.
TEST_CASE("a search in the program gives the runner's sizes, given the same room for tensors") {
  constexpr std::int64_t width = 1 << 14;  // small, as malloc keeps a varying number of freed gradients resident
  torch::nn::Linear layer(width, 1);
  const auto items = [](std::int64_t count, c10::Device) {
    return Batch{at::ones({count, width}), at::ones({count, 1})};
  };
  const auto loss = [&](const Batch& batch) { return at::mse_loss(layer(batch[0]), batch[1]); };
  // A first search makes the code resident, that of throwing included.
  Settings settings{.memory = {.budget = Bytes{host::resident_bytes() + 100 * MiB}}, .timing = {.steps = 1}};
  REQUIRE(find_batch_size(*layer, items, loss, {.multiple_of = 256}, settings).bound == Bound::memory);
  malloc_trim(0);
  const std::int64_t own = host::resident_bytes();

  const Result result = search_in_runner(width, own + 100 * MiB);
  const Recommendation& expected = result.recommendations.at(0);
  const auto limit_here = [&](std::int64_t batch, auto limit) {
    const Memory& memory = std::ranges::find(result.cases, batch, &Case::batch)->memory;
    return *(memory.*limit) - (*memory.process_bytes - *memory.allocated_bytes) + own;
  };
  const std::int64_t budget = limit_here(expected.largest.value(), &Memory::budget_bytes);
  settings.memory.budget = Bytes{budget};
  settings.memory.max_share =
      static_cast<double>(limit_here(expected.safe.value(), &Memory::safe_bytes)) / static_cast<double>(budget);

  const Recommendation found = find_batch_size(*layer, items, loss, {}, settings);
  CAPTURE(expected.reason);
  CAPTURE(found.reason);
  REQUIRE((expected.bound == Bound::memory && found.bound == Bound::memory));
  constexpr std::int64_t noise = 12 * MiB / (4 * width);  // in items: resident memory is not as exact as a card's
  CHECK(std::abs(*found.largest - *expected.largest) <= noise);
  CHECK(std::abs(*found.safe - *expected.safe) <= noise);
}

TEST_CASE("a search on a card leaves the program as it was" * doctest::skip(!torch::cuda::is_available())) {
  check_search_leaves_no_trace({c10::kCUDA, 0});
}

TEST_CASE("only a lack of memory is an OOM") {
  const auto status = [](const char* message, bool evidence = false) {
    return classify(std::runtime_error(message), evidence).status;
  };
  CHECK(status("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`") == Status::oom);
  CHECK(status("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED") == Status::oom);
  CHECK(status("CUDA error: out of memory") == Status::oom);
  CHECK(classify(std::bad_alloc()).status == Status::oom);
  CHECK(classify(std::runtime_error("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total")).message ==
        "CUDA out of memory. Tried to allocate 2.00 GiB");
  for (const char* vague :
       {"FIND was unable to find an engine to execute this computation", "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED"}) {
    CHECK((status(vague) == Status::error && status(vague, true) == Status::oom));
  }
  for (const bool evidence : {false, true}) {
    CHECK(status("mat1 and mat2 shapes cannot be multiplied (2x3 and 2x3)", evidence) == Status::error);
    CHECK(status("CUDA error: device-side assert triggered", evidence) == Status::error);
    CHECK(status("input tensor must fit into 32-bit index math", evidence) == Status::too_large);
  }
}

TEST_CASE("the CPU refuses what it could never back") {
  CpuMeter meter({});
  meter.begin();
  CHECK_THROWS_AS((void)at::empty({std::int64_t{1} << 44}), c10::OutOfMemoryError);
  const Tensor kept = at::empty({1000});
  CHECK(meter.allocated_now() >= 4000);
}

TEST_CASE("MFU's peak is that of the arithmetic that ran") {
  const char* h100 = "NVIDIA H100 80GB HBM3";
  CHECK(*peak_tflops(h100, arithmetic_of<F32>, {.matrix = 10}) == doctest::Approx(67));
  CHECK(*peak_tflops(h100, arithmetic_of<F32>, {.cudnn = 10}) == doctest::Approx(494.5));
  CHECK(*peak_tflops(h100, arithmetic_of<F32>, {.matrix = 10, .cudnn = 10}) ==
        doctest::Approx(2 / (1 / 67.0 + 1 / 494.5)));
  CHECK(*peak_tflops(h100, arithmetic_of<Bf16Mixed>, {.matrix = 10}) == doctest::Approx(989.5));
  CHECK(*peak_tflops(h100, arithmetic_of<Bf16Mixed>, {.vector = 10}) == doctest::Approx(67));
  CHECK(*peak_tflops(h100, arithmetic_of<Bf16Mixed>, {.float_lstm = 10}) == doctest::Approx(494.5));
  CHECK(*peak_tflops(h100, arithmetic_of<Fp8>, {.matrix = 10, .cudnn = 1}) == doctest::Approx(1979));
  CHECK(!peak_tflops(h100, arithmetic_of<F32>, {.unknown = 10}));
  CHECK(!peak_tflops("NVIDIA GeForce RTX 4090 Laptop GPU", arithmetic_of<F32>, {.matrix = 10}));
}
