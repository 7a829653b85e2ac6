// The image code is a shared library that is loaded when first needed. So Arrow costs other runs no start-up time, is
// never in a process that forks, and cannot clash with the pyarrow that a Python model imports.
#pragma once

#include <headroom/data/images/store.hpp>
#include <headroom/data/share.hpp>
#include <headroom/result/loading.hpp>

#include <dlfcn.h>

namespace headroom::images {

/// The batches to make.
struct Target {
  std::int64_t items = 1, height = 1, width = 1;
  std::size_t element_bytes = 4;
  std::vector<std::uint8_t> levels{};  // [3, 256] elements: what each byte of each channel becomes
  std::optional<int> card{};
  std::int64_t seed = 0;
  Share share{};
  std::optional<std::int64_t> classes{};

  [[nodiscard]] std::size_t pixels() const { return height * width; }
  [[nodiscard]] std::size_t image_bytes() const { return 3 * pixels() * element_bytes; }
};

/// Memory on the target's device, for [items, 3, height, width] elements and as many labels.
struct Slot {
  std::uint8_t* images = nullptr;
  std::int64_t* labels = nullptr;
};

/// Fills slots with a store's batches, round and round. A call that waits throws the first failure of any thread.
class Loader {
 public:
  virtual ~Loader() = default;
  virtual void provide(Slot slot) = 0;
  /// Waits until the oldest slot is full, and forgets it.
  virtual void take() = 0;
  /// Waits until every slot is full, after which nothing happens on the device until the next is provided.
  virtual void settle() = 0;
  /// Waits until `items` have been read and decoded since the counts were `before`.
  virtual void restock(const Loading& before, std::int64_t items) = 0;
  /// Forgets its slots and all that it has read, and goes back to the first batch.
  virtual void restart() = 0;
  [[nodiscard]] virtual Loading counts() const = 0;
};

/// What `runner data` makes.
struct Recipe {
  static constexpr int largest_size = 2048;
  std::int64_t count = 10'000;
  int size = 224;
};

struct StoreFunctions {
  std::unique_ptr<Store> (*open)(const Options&);
  /// Returns whether it had to write anything.
  bool (*stage)(const Options&, const Recipe&);
};

struct LoaderFunctions {
  std::unique_ptr<Loader> (*open)(Store&, const Options&, const Target&);
};

inline const void* module_symbol(const char* name) {
  void* module = dlopen("libheadroom_images.so", RTLD_NOW | RTLD_LOCAL);
  const void* symbol = module != nullptr ? dlsym(module, name) : nullptr;
  if (symbol == nullptr) throw input_error("cannot load the image readers: {}; run setup.sh again", dlerror());
  return symbol;
}

inline const StoreFunctions& stores() { return *static_cast<const StoreFunctions*>(module_symbol("headroom_stores")); }
inline const LoaderFunctions& loaders() {
  return *static_cast<const LoaderFunctions*>(module_symbol("headroom_loaders"));
}

}  // namespace headroom::images
