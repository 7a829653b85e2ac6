// What a message from PyTorch or a CUDA library means.
#pragma once

#include <headroom/result/case.hpp>

namespace headroom {

inline bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return text.find(phrase) != std::string_view::npos; });
}

/// `allocation_failed` is the evidence, from the allocator's count, for messages that do not name their cause.
inline Status classify_message(std::string_view message, bool allocation_failed) {
  if (mentions(message, {"CUDA out of memory", "CPU out of memory", "CUDA error: out of memory",
                         "CUDA driver error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED",
                         "ALLOCATION_FAILED", "CUFFT_ALLOC_FAILED", "CUSOLVER_STATUS_ALLOC_FAILED",
                         "CUSPARSE_STATUS_ALLOC_FAILED", "can't allocate memory", "std::bad_alloc",
                         "Cuda failure 2 'out of memory'", "Cuda failure 'out of memory'", "Failed to CUDA calloc"})) {
    return Status::oom;
  }
  if (mentions(message, {"32-bit index", "32BitIndexMath", "32bit_indexing", "integer out of range",
                         "less than INT_MAX", "invalid configuration argument", "size calculation overflowed",
                         "integer multiplication overflow", "exceeds (65535)"})) {
    return Status::too_large;
  }
  const bool vague = mentions(
      message, {"unable to find an engine", "Unable to find a valid cuDNN algorithm", "No valid engine configs",
                "CUBLAS_STATUS_NOT_INITIALIZED", "CUDNN_STATUS_NOT_INITIALIZED", "CUDNN_STATUS_INTERNAL_ERROR"});
  return vague && allocation_failed ? Status::oom : Status::error;
}

/// PyTorch goes on to describe the whole card and to advertise allocator settings.
inline std::string without_advice(const std::string& message) {
  return message.substr(0, std::min(message.find(". GPU "), message.find('\n')));
}

}  // namespace headroom
