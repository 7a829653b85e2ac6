// Memory as the kernels of a card and of the CPU are given it.
#pragma once

#include <headroom/kernels/index.hpp>

#include <functional>

namespace headroom::kernels {

/// Scratch memory, which stays valid for the work that its taker runs or queues.
using Allocate = std::function<void*(Index bytes)>;

/// Whether all can be read 16 bytes at a time.
constexpr bool aligned(const auto*... pointers) { return (... | reinterpret_cast<std::uintptr_t>(pointers)) % 16 == 0; }

}  // namespace headroom::kernels
