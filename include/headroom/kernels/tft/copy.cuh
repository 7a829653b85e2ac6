// Many copies in one launch, each of which may convert, and make dense, what it reads.
#pragma once

#include <headroom/kernels/tft/elements.cuh>

namespace headroom::kernels::tft {

struct CopyList {
  static constexpr int capacity = 52;  // in the 4 KiB of a kernel's arguments
  Copy copies[capacity];
  unsigned first_block[capacity];
  int count;
};

__device__ __forceinline__ Index source_of(const Copy& copy, Index index) {
  if (copy.columns == copy.count) return index;
  const Index row = index / copy.columns, plane = row / copy.rows;
  return plane * copy.plane_stride + (row - plane * copy.rows) * copy.row_stride + index - row * copy.columns;
}

__global__ void __launch_bounds__(block_threads) copy_kernel(const __grid_constant__ CopyList list) {
  int which = 0;
  for (int jump = 32; jump > 0; jump /= 2) {
    if (which + jump < list.count && list.first_block[which + jump] <= blockIdx.x) which += jump;
  }
  const Copy& copy = list.copies[which];
  const Index first = (Index{blockIdx.x - list.first_block[which]} * block_threads + threadIdx.x) * piece;
  if (first >= copy.count) return;

  Values values{};
  if (aligned(copy.from.data, copy.to.data) && (copy.columns | copy.plane_stride | copy.row_stride) % piece == 0) {
    const Index source = source_of(copy, first);
    if (copy.from.data != nullptr) values = visit(copy.from, [&](auto* from) { return load<piece>(from + source); });
    return visit(copy.to, [&](auto* to) { store(to + first, values); });
  }
#pragma unroll
  for (int i = 0; i < piece; ++i) {
    if (copy.from.data == nullptr || first + i >= copy.count) break;
    const Index source = source_of(copy, first + i);
    values[i] = visit(copy.from, [&](auto* from) { return static_cast<float>(from[source]); });
  }
  visit(copy.to, [&](auto* to) {
#pragma unroll
    for (int i = 0; i < piece; ++i) {
      if (first + i < copy.count) to[first + i] = values[i];
    }
  });
}

void copy(const Launch& on, std::span<const Copy> copies) {
  while (!copies.empty()) {
    CopyList list{};
    list.count = static_cast<int>(std::min<std::size_t>(copies.size(), CopyList::capacity));
    unsigned blocks = 0;
    for (int i = 0; i < list.count; ++i) {
      list.copies[i] = copies[i];
      list.first_block[i] = blocks;
      blocks += ceil_div(copies[i].count, block_threads * piece);
    }
    launch(copy_kernel, on, {blocks, block_threads}, list);
    copies = copies.subspan(list.count);
  }
}

}  // namespace headroom::kernels::tft
