// What a kernel's launcher and its caller share. It needs neither nvcc nor LibTorch.
#pragma once

#include <headroom/kernels/memory.hpp>

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace headroom::kernels {

enum class Type { f32, bf16, f16 };

/// Where a kernel runs.
struct Launch {
  cudaStream_t stream;
  int multiprocessors;
  bool hopper;  // whether it may use Hopper's instructions and shared memory
};

/// The shared memory that a block can have on every card that the kernels support: 8.6 and 8.9 have the least.
inline constexpr int portable_shared_bytes = 99 * 1024;
constexpr int most_shared_bytes(bool hopper) { return hopper ? 227 * 1024 : portable_shared_bytes; }

inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) throw std::runtime_error(std::string(what) + ": " + cudaGetErrorString(status));
}

}  // namespace headroom::kernels
