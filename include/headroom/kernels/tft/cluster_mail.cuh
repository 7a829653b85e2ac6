// Hopper's blocks in a cluster write to each other's shared memory, and a barrier there counts the bytes that came.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/shared_memory.cuh>

#if __CUDA_ARCH__ >= 900

namespace headroom::kernels::tft {

__device__ __forceinline__ void synchronise_cluster() {
  asm volatile("barrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
}

/// Makes the compiler keep a value in a register, where it would compute it again in every step.
__device__ __forceinline__ unsigned kept(unsigned value) { return __shfl_sync(all_lanes, value, threadIdx.x % 32); }

/// Rounds of messages between a cluster's blocks. An inbox has two sides, used in turn, which is enough if no block
/// sends before it has read the last round. A place that nobody sends to holds zeros.
template <int Places>
class Mail {
 public:
  using Message = Pack<unsigned, 4>;

  /// The whole cluster calls it. Each block gets `messages` in a round.
  __device__ explicit Mail(int messages) : bytes_(messages * sizeof(Message)) {
    __shared__ Message inbox[2][Places + 1];  // each side ends with its barrier
    for (int place = threadIdx.x; place < Places; place += blockDim.x) inbox[0][place] = inbox[1][place] = {};
    inbox_ = kept(shared_address(inbox));
    if (threadIdx.x < 2) prepare_barrier(side(inbox_, threadIdx.x) + barrier, 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    synchronise_cluster();
  }

  __device__ unsigned inbox_of(int block) const {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(inbox_), "r"(block));
    return kept(address);
  }

  static __device__ void send(int round, unsigned inbox, int place, const Message& message, bool wanted) {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %6, 0;"
        "@p st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];}" ::"r"(
            side(inbox, round) + place * 16),
        "r"(side(inbox, round) + barrier), "r"(message[0]), "r"(message[1]), "r"(message[2]), "r"(message[3]),
        "r"(unsigned{wanted})
        : "memory");
  }

  /// Waits for the round's messages, and returns their address in shared memory. The whole block calls it.
  __device__ unsigned receive(int round) const {
    const unsigned messages = side(inbox_, round);
    if (threadIdx.x == 0) expect_bytes(messages + barrier, bytes_);
    for (unsigned done = 0, tries = 0; done == 0; ++tries) {
      asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                   : "=r"(done)
                   : "r"(messages + barrier), "r"(round >> 1 & 1)
                   : "memory");
      if (tries == 1 << 23) __trap();  // an error is better than a card that hangs
    }
    __syncwarp();
    return messages;
  }

 private:
  static constexpr unsigned barrier = Places * sizeof(Message);

  static __device__ unsigned side(unsigned inbox, int round) {
    return inbox + (round & 1) * (barrier + sizeof(Message));
  }

  unsigned inbox_, bytes_;
};

}  // namespace headroom::kernels::tft

#endif
