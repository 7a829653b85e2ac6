// Arrow's statuses as exceptions.
#pragma once

#include <headroom/data/images/store.hpp>

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>

namespace headroom::images {

using Buffer = std::shared_ptr<arrow::Buffer>;

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw InputError(status.message());
}

template <class T>
T check(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

inline ByteSpan bytes_of(const Buffer& buffer) { return {buffer->data(), static_cast<std::size_t>(buffer->size())}; }

}  // namespace headroom::images
