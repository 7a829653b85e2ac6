// Picking a kernel's type, sizing its grid, and launching it.
#pragma once

#include <headroom/kernels/launch.hpp>
#include <headroom/kernels/pack.cuh>

#include <algorithm>

namespace headroom::kernels {

/// Float32 counts as float16.
template <class Visitor>
void with_16_bits(Type type, Visitor visit) {
  type == Type::bf16 ? visit.template operator()<Bf16>() : visit.template operator()<F16>();
}

/// Use: with_type(type, [&]<class T>() { launch(kernel<T>, ...); });
template <class Visitor>
void with_type(Type type, Visitor visit) {
  type == Type::f32 ? visit.template operator()<float>() : with_16_bits(type, visit);
}

struct Blocks {
  dim3 grid, threads;
  int shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Launch& on, const Blocks& blocks, const Arguments&... arguments) {
  if (blocks.shared_bytes > 32 * 1024) {  // the default limit, 48 KiB, includes static shared memory
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, blocks.shared_bytes),
          "reserving shared memory");
  }
  kernel<<<blocks.grid, blocks.threads, blocks.shared_bytes, on.stream>>>(static_cast<Parameters>(arguments)...);
  check(cudaGetLastError(), "launching a tuned kernel");
}

/// In clusters, or with all blocks on the card at once.
template <class... Parameters>
void launch_with(cudaLaunchAttribute attribute, void (*kernel)(Parameters...), const Launch& on, const Blocks& blocks,
                 const auto&... arguments) {
  const cudaLaunchConfig_t config{blocks.grid, blocks.threads, std::size_t(blocks.shared_bytes),
                                  on.stream,   &attribute,     1};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a tuned kernel");
}

/// How many blocks the whole card runs at once.
template <class... Parameters>
int resident_blocks(void (*kernel)(Parameters...), const Launch& on, int threads, int shared_bytes = 0) {
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes), "sizing a tuned kernel");
  return each * on.multiprocessors;
}

}  // namespace headroom::kernels
