// Owners for what the CUDA runtime hands out.
#pragma once

#ifdef HEADROOM_CUDA

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace headroom::images {

/// In LibTorch's words, by which a lack of memory is told from other failures.
inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

template <auto destroy>
struct Destroy {
  void operator()(auto* handle) const { destroy(handle); }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

/// Memory that grows, and loses its content when it does. Freeing waits for the whole card, so it grows in leaps.
template <cudaError_t (*allocate)(void**, std::size_t), auto release>
class Scratch {
 public:
  std::uint8_t* at_least(std::size_t bytes) {
    if (bytes > size_) {
      const std::size_t size = std::max(bytes, 2 * size_);
      void* memory = nullptr;
      check(allocate(&memory, size));
      memory_.reset(memory);
      size_ = size;
    }
    return static_cast<std::uint8_t*>(memory_.get());
  }

 private:
  Owned<void*, release> memory_;
  std::size_t size_ = 0;
};

using DeviceScratch = Scratch<cudaMalloc, cudaFree>;
using PinnedScratch = Scratch<cudaMallocHost, cudaFreeHost>;

/// Waiting for it sleeps, where waiting for a stream would spin on a core.
class Event {
 public:
  Event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming));
    event_.reset(event);
  }

  void record(cudaStream_t stream) const { check(cudaEventRecord(event_.get(), stream)); }
  void wait() const { check(cudaEventSynchronize(event_.get())); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

/// Work that overlaps the step's.
class SideStream {
 public:
  SideStream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    stream_.reset(stream);
  }

  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }

  void upload(void* to, const void* from, std::size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, get()));
  }

  void wait() const {
    done_.record(get());
    done_.wait();
  }

 private:
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Event done_;
};

}  // namespace headroom::images

#endif
