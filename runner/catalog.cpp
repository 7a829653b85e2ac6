#include "runner.hpp"

#include <headroom/command/bench.hpp>
#include <headroom/headroom.hpp>
#ifdef HEADROOM_DENSITIES
#include <headroom/data/density_data.hpp>
#endif
#ifdef HEADROOM_IMAGES
#include <headroom/data/image_data.hpp>
#endif

namespace headroom::runner {

void add_python(Catalog& catalog);

Catalog& catalog() {
  static Catalog all = [] {
    Catalog catalog = builtin_catalog();
    catalog.add<CommandBench>();
#ifdef HEADROOM_DENSITIES
    catalog.add<ZarrData, ChgcarData>();
#else
    for (const char* type : {"zarr", "chgcar"}) {
      catalog.add_missing_data(type, "install zstd, c-blosc, libzip and zlib with their headers, and build again");
    }
#endif
#ifdef HEADROOM_IMAGES
    catalog.add<ImagesData, ParquetData, LanceData>();
#else
    for (const char* type : {"images", "parquet", "lance"}) {
      catalog.add_missing_data(type,
                               "run setup.sh, or install libjpeg-turbo and libpng with their headers, and pyarrow 25 "
                               "or later, and build again");
    }
#endif
#ifdef HEADROOM_PYTHON
    add_python(catalog);
#else
    catalog.add_missing_model("python",
                              "build in a Python environment that has torch, and Python's headers and shared library");
#endif
    return catalog;
  }();
  return all;
}

const Vocabulary& vocabulary() { return catalog().vocabulary(); }

#ifndef HEADROOM_RANKS
const ranks::Transport* transport() { return nullptr; }
#endif

}  // namespace headroom::runner
