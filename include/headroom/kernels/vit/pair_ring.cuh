// Slots of shared memory that Hopper's copy engine fills for a cluster of two blocks. Each thread keeps its own place.
#pragma once

#include <headroom/kernels/ring.cuh>

#include <cuda.h>

namespace headroom::kernels::vit {

template <int Slots>
class PairRing : public Ring<Slots> {
 public:
  using Ring<Slots>::Ring;
  using Ring<Slots>::advance;

  /// By all threads of both blocks. In each, one thread fills the slots and `warpgroups` read them.
  static __device__ void prepare(typename Ring<Slots>::Barriers& barriers, int warpgroups) {
    if (threadIdx.x == 0) barriers.prepare(1, 2 * warpgroups);
    asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
  }

  /// The slot that `await_empty` gave is full when this much has landed, from either block.
  __device__ void expect(int bytes) const { expect_bytes(filling(), bytes); }

  /// After the last copy. A block must not end while the other has yet to release its slots.
  __device__ void await_all_empty() {
    for (int i = 0; i < Slots; ++i, advance()) static_cast<void>(this->await_empty());
  }

  /// The box of `map` at `column` and `row`, with zeros outside the matrix.
  __device__ void copy(unsigned to, const CUtensorMap& map, int column, int row) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
            to),
        "l"(&map), "r"(column), "r"(row), "r"(filling())
        : "memory");
  }
  __device__ void copy_to_both(unsigned to, const CUtensorMap& map, int column, int row) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
        "l"(&map), "r"(column), "r"(row), "r"(filling()), "h"(std::uint16_t{3})
        : "memory");
  }

  /// For a warpgroup that has finished reading `slot`. One of its warps tells each block.
  __device__ void release_to_both(int slot) const {
    const unsigned thread = threadIdx.x % 128;
    asm volatile(
        "{\n.reg .pred tells;\n.reg .b32 there;\nsetp.ne.b32 tells, %2, 0;\n"
        "@tells mapa.shared::cluster.u32 there, %0, %1;\n@tells mbarrier.arrive.shared::cluster.b64 _, [there];\n}" ::
            "r"(this->empty(slot)),
        "r"(thread / 64), "r"(int{thread % 64 == 0})
        : "memory");
  }

 private:
  [[nodiscard]] __device__ unsigned filling() const { return this->full(this->slot_); }
};

}  // namespace headroom::kernels::vit
