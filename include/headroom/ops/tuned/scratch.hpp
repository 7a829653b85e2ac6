#pragma once

#include <headroom/kernels/memory.hpp>

#include <ATen/ATen.h>

namespace headroom::ops {

/// On the device of `x`, for as long as the result lives. A card's allocator hands memory on in stream order, so that
/// need only be until the kernels are queued.
inline kernels::Allocate scratch_beside(const at::Tensor& x) {
  return [options = x.options().dtype(at::kByte), held = std::vector<at::Tensor>()](std::int64_t bytes) mutable {
    return held.emplace_back(at::empty({bytes}, options)).data_ptr();
  };
}

}  // namespace headroom::ops
