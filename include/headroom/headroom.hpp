// The library, without the optional back ends.
#pragma once

#include <headroom/catalog.hpp>
#include <headroom/data/synthetic_data.hpp>
#include <headroom/data/tensors_data.hpp>
#include <headroom/experiment.hpp>
#include <headroom/find_batch_size.hpp>
#include <headroom/models/conv.hpp>
#include <headroom/models/liquid.hpp>
#include <headroom/models/mamba2.hpp>
#include <headroom/models/resunet.hpp>
#include <headroom/models/tft.hpp>
#include <headroom/models/vit.hpp>
#include <headroom/precision/bf16.hpp>
#include <headroom/precision/bf16_mixed.hpp>
#include <headroom/precision/f32.hpp>
#include <headroom/precision/f32_strict.hpp>
#include <headroom/precision/f64.hpp>
#include <headroom/precision/fp16_mixed.hpp>
#include <headroom/precision/fp8.hpp>
#include <headroom/precision/tf32.hpp>
#include <headroom/report/report.hpp>
#include <headroom/result/file.hpp>
#include <headroom/sweep/fixed_list.hpp>
#include <headroom/sweep/oom_bisection.hpp>

namespace headroom {

/// Parsing, errors and `runner list` all read these lists. A template, so that only its callers compile every model.
template <std::same_as<Catalog> C = Catalog>
C builtin_catalog() {
  C catalog;
  catalog.template add<F32, F32Strict, Tf32, Bf16Mixed, Fp16Mixed, Bf16, Fp8, F64>();
  catalog.template add<ResUNet, ViT, TFT, Mamba2, Liquid, Conv, NoModel>();
  catalog.template add<OomBisection, FixedList>();
  catalog.template add<SyntheticData, TensorsData>();
  return catalog;
}

}  // namespace headroom
