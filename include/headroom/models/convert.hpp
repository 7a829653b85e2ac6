// A model and its inputs in a precision's type. As in Python, only floating tensors change.
#pragma once

#include <headroom/models/network.hpp>
#include <headroom/precision/policy.hpp>

namespace headroom {

inline void convert(Network& network, c10::ScalarType type) {
  if (type == c10::kFloat) return;
  // C++'s `to` would also turn masks and counters into floats.
  std::vector<std::pair<Tensor, Tensor>> whole_numbers;
  for (const Tensor& buffer : network.buffers()) {
    if (!buffer.is_floating_point()) whole_numbers.emplace_back(buffer, buffer.variable_data());
  }
  network.to(type);
  for (const auto& [buffer, data] : whole_numbers) buffer.set_data(data);
}

inline void convert(Network& network, const Arithmetic& arithmetic) {
  convert(network, arithmetic.param);
  if (arithmetic.fp8) network.use_fp8();
}

inline Batch convert(Batch batch, c10::ScalarType type) {
  for (Tensor& tensor : batch) {
    if (tensor.is_floating_point()) tensor = tensor.to(type);
  }
  return batch;
}

}  // namespace headroom
