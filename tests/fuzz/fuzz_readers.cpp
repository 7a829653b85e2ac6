// A libFuzzer target for our readers. It writes each input to $FUZZ_FILE, and runs $FUZZ_READER on $FUZZ_PATH, which
// is that file or the store that holds it. Anything but a result or an InputError is a finding.
#include "image_readers.hpp"

#include <headroom/config/driver_file.hpp>
#include <headroom/config/plan.hpp>
#include <headroom/data/chgcar.hpp>
#include <headroom/data/safetensors.hpp>
#include <headroom/data/zarr.hpp>
#include <headroom/report/report.hpp>
#include <headroom/result/file.hpp>
#include <headroom/sweep/fixed_list.hpp>
#include <headroom/sweep/oom_bisection.hpp>

// A few bytes can describe a valid grid of gigabytes, for which ASan's own operator would end the process.
void* operator new(std::size_t size) {
  void* memory = size <= 32 * headroom::MiB ? std::malloc(size) : nullptr;
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace {

using namespace headroom;
using File = const std::filesystem::path&;

void expect_whole(const Density& density) {
  const auto [x, y, z] = density.shape;
  const auto finite = [](float value) { return std::isfinite(value); };
  if (std::ssize(density.values) != x * y * z || !std::ranges::all_of(density.values, finite)) std::abort();
}

void read_tensors(File file) {
  const SafetensorsFile read(file);
  for (const auto& [name, tensor] : read.tensors()) {
    [[maybe_unused]] volatile const auto touched = std::ranges::count(tensor.bytes, std::byte{});
  }
}

void read_commands(File file) {
  for (const DriverLine& line : read_driver_file(file).lines) {
    for (const ConvPass pass : line.passes) {
      if (line.problem.flops_per_item(pass) < 1 || line.problem.terms(pass, line.batch) < 1) std::abort();
    }
  }
}

void read_experiment(File file) {
  static const Vocabulary words = [] {
    Schema data = schema_of<NoOptions>("synthetic");
    data.samples = [](const Json&) { return std::vector<Sample>(1); };
    return Vocabulary{{"f32", "bf16"},
                      {schema_of<ConvProblem>("conv")},
                      {schema_of<OomBisection::Options>("bisect"), schema_of<FixedList::Options>("list")},
                      {data}};
  }();
  Plan plan = read_plan(file, {}, words);
  drop_repeated_jobs(plan.jobs);
}

void report_result(File file) {
  const Result result = load_result(file);
  for (const Format format : {Format::text, Format::html, Format::csv})
    static_cast<void>(render_report(result, format));
}

const std::map<std::string_view, void (*)(File)> readers{{"zarr", [](File store) { expect_whole(read_zarr(store)); }},
                                                         {"chgcar", [](File file) { expect_whole(read_chgcar(file)); }},
                                                         {"safetensors", read_tensors},
                                                         {"commands", read_commands},
                                                         {"experiment", read_experiment},
                                                         {"result", report_result},
                                                         {"image", fuzz::read_image},
                                                         {"resize", fuzz::resize_image},
                                                         {"profile", fuzz::read_profile},
                                                         {"address", fuzz::read_address}};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  std::ofstream(std::getenv("FUZZ_FILE"), std::ios::binary).write(bytes, static_cast<std::streamsize>(size));
  try {
    readers.at(std::getenv("FUZZ_READER"))(std::getenv("FUZZ_PATH"));
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
