// Slots of shared memory that some warps fill and others read, in order. Each thread keeps its own place in the ring.
#pragma once

#include <headroom/kernels/shared_memory.cuh>

#include <cstdint>

namespace headroom::kernels {

template <int Slots>
class Ring {
 public:
  /// In shared memory. One thread prepares it, before a block-wide barrier.
  struct Barriers {
    std::uint64_t full[Slots], empty[Slots];

    __device__ void prepare(int filling_threads, int reading_warps) {
      for (int slot = 0; slot < Slots; ++slot) {
        prepare_barrier(shared_address(full + slot), filling_threads);
        prepare_barrier(shared_address(empty + slot), reading_warps);
      }
      publish_shared();
    }
  };

  __device__ explicit Ring(Barriers& barriers) : barriers_(shared_address(&barriers)) {}

  /// The next slot, once it has been released.
  [[nodiscard]] __device__ int await_empty() const {
    await(empty(slot_), phase_ ^ 1);
    return slot_;
  }

  /// That slot is full when every filling thread's `copy_async`s so far have landed.
  __device__ void fill_by_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(full(slot_)) : "memory");
    advance();
  }

  /// The same by Hopper's copy engine, for one filling thread.
  __device__ void fill_in_bulk(unsigned to, const void* from, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
        "l"(from), "r"(bytes), "r"(full(slot_))
        : "memory");
    advance();
  }

  /// The next slot, once it is full.
  __device__ int await_full() {
    const int slot = slot_;
    await(full(slot), phase_);
    advance();
    return slot;
  }

  /// For a whole warp that has finished reading `slot`. A negative one is none.
  __device__ void release(int slot) const {
    __syncwarp();
    if (slot < 0 || threadIdx.x % 32 != 0) return;
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(empty(slot)) : "memory");
  }

 protected:
  [[nodiscard]] __device__ unsigned full(int slot) const { return barriers_ + 8 * slot; }
  [[nodiscard]] __device__ unsigned empty(int slot) const { return full(Slots + slot); }

  __device__ void advance() {
    if (++slot_ < Slots) return;
    slot_ = 0;
    phase_ ^= 1;
  }

  static __device__ __forceinline__ void await(unsigned barrier, unsigned phase) {
#if __CUDA_ARCH__ >= 900
#define HEADROOM_TEST "try_wait"
#else
#define HEADROOM_TEST "test_wait"
#endif
    asm volatile("{\n.reg .pred done;\nagain:\nmbarrier." HEADROOM_TEST
                 ".parity.shared.b64 done, [%0], %1;\n@!done bra again;\n}" ::"r"(barrier),
                 "r"(phase)
                 : "memory");
#undef HEADROOM_TEST
  }

  unsigned barriers_;
  int slot_ = 0;
  unsigned phase_ = 0;
};

}  // namespace headroom::kernels
