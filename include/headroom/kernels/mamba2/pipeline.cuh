// A ring of buffers in shared memory, which copies fill ahead of the work.
#pragma once

#include <headroom/kernels/mamba2/tile_hopper.cuh>

namespace headroom::kernels::mamba2 {

template <class Layout>
__device__ __forceinline__ Layout& shared_as() {
  extern __shared__ __align__(1024) unsigned char shared_bytes[];
  return *reinterpret_cast<Layout*>(shared_bytes);
}

/// Unlike `__syncthreads`, teams may reach it from different branches.
__device__ __forceinline__ void meet() { asm volatile("barrier.sync 0;" ::: "memory"); }

__device__ __forceinline__ void await_block_copies() {
  commit_copies();
  await_copies();
  meet();
}

/// Calls `use(i, stage)` for each i below `count`, once the copies that the block's threads started in
/// `fetch(i, stage)` have arrived. Copies that were started before arrive before `begin()`.
template <class P, class Stage, int stages, class Begin, class Fetch, class Use>
__device__ __forceinline__ void pipeline(Stage (&ring)[stages], int count, Begin begin, Fetch fetch, Use use) {
  int fetched = 0, filling = 0, reading = 0;
  const auto advance = [&](int& slot) { slot = slot + 1 == stages ? 0 : slot + 1; };
  const auto fetch_next = [&] {
    if (fetched < count) fetch(fetched++, ring[filling]);
    advance(filling);
    commit_copies();
  };
  const auto await_oldest = [&] {
    await_copies<std::max(stages - 2, 0)>();
    if constexpr (on_hopper<P>) publish_shared();
    meet();
  };
#pragma unroll 1
  for (int i = 0; i < max(stages - 1, 1); ++i) fetch_next();
  await_oldest();
  begin();
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    if constexpr (stages > 1) fetch_next();
    use(i, ring[reading]);
    advance(reading);
    if constexpr (stages == 1) {
      meet();
      fetch_next();
    }
    await_oldest();
  }
}

/// Starts the copy. A whole team calls it.
__device__ __forceinline__ void fetch(Steps& to, const Steps& from) {
  const unsigned offset = threadIdx.x % team_threads * 16;
  if (offset < sizeof(Steps)) copy_async(shared_address(&to) + offset, reinterpret_cast<const char*>(&from) + offset);
}

}  // namespace headroom::kernels::mamba2
