#include <headroom/data/images/folder_store.hpp>
#include <headroom/data/images/lance_store.hpp>
#include <headroom/data/images/staging.hpp>

namespace headroom::images {
namespace {

std::unique_ptr<Store> open(const Options& options) {
  if (options.format == Format::parquet) return std::make_unique<ParquetStore>(options);
  if (options.format == Format::lance) return std::make_unique<LanceStore>(options);
  return std::make_unique<FolderStore>(options);
}

bool stage(const Options& options, const Recipe& recipe) {
  if (recipe.size > Recipe::largest_size) {
    throw input_error("{}: images are made up to {} pixels wide, and the model's are {}; give --size",
                      options.address(), Recipe::largest_size, recipe.size);
  }
  if (options.format == Format::parquet) return stage_parquet(options, recipe);
  return options.format == Format::lance ? stage_lance(options, recipe) : stage_folder(options, recipe);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const StoreFunctions headroom_stores{open, stage};

}  // namespace headroom::images
