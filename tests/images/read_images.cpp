// Runs the stores and the pipeline without LibTorch's start-up. Its argument is a Task as JSON. It prints a line of
// JSON and then each batch: the labels as int64, and the images' levels as int16. Without an argument it prints
// what the AWS profile says, and calls nobody.
#include <headroom/data/images/aws_profile.hpp>
#include <headroom/data/images/module.hpp>

#include <cstring>
#include <iostream>
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#endif

using namespace headroom;
using namespace headroom::images;

namespace {

struct Task {
  Format type = Format::images;
  OptionsOf<Format::lance> data{};
  std::int64_t items = 1, batches = 1, height = 1, width = 1, seed = 0;
  bool gpu = false;
  HEADROOM_FIELDS(type, data, items, batches, height, width, seed, gpu)
};

/// Memory that the host can read too, and that lasts until the process ends.
std::uint8_t* allocate(std::size_t bytes, [[maybe_unused]] bool gpu) {
#ifdef CUDART_VERSION
  if (void* memory = nullptr; gpu && cudaMallocHost(&memory, bytes) == cudaSuccess)
    return static_cast<std::uint8_t*>(memory);
#endif
  static std::vector<std::uint8_t> memory(bytes);
  return memory.data();
}

void run(Task task) {
  task.data.format = task.type;
  Target target{task.items, task.height, task.width, sizeof(std::int16_t)};
  target.seed = task.seed;
  if (task.gpu) target.card = 0;
  for (int i = 0; i < 3 * 256; ++i) target.levels.insert(target.levels.end(), {static_cast<std::uint8_t>(i), 0});

  const std::size_t label_bytes = task.items * sizeof(std::int64_t);
  const std::size_t batch_bytes = (label_bytes + task.items * target.image_bytes() + 7) / 8 * 8;
  std::uint8_t* memory = allocate(task.batches * batch_bytes, task.gpu);
  const auto store = stores().open(task.data);
  const auto loader = loaders().open(*store, task.data, target);
  for (std::int64_t batch = 0; batch <= task.batches; ++batch) {
    std::uint8_t* slot = memory + batch * batch_bytes;
    if (batch < task.batches) loader->provide({slot + label_bytes, reinterpret_cast<std::int64_t*>(slot)});
    if (batch > 0) loader->take();
  }
  std::cout << json_text({{"count", store->count()}, {"notes", store->notes}, {"loading", encode(loader->counts())}})
            << '\n';
  std::cout.write(reinterpret_cast<const char*>(memory), static_cast<std::streamsize>(task.batches * batch_bytes));
}

void show_profile() {
  const AwsProfile profile;
  std::cout << json_text(
      {profile.endpoint(), profile.region(), profile["aws_access_key_id"], profile["aws_secret_access_key"]});
}

}  // namespace

int main(int argc, char** argv) {
  try {
    argc > 1 ? run(decode<Task>(Json::parse(argv[1]))) : show_profile();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
