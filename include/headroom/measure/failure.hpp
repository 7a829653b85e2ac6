// What a failure means. Only a lack of memory may bound a batch size, so everything else must stay an error.
#pragma once

#include <headroom/measure/failure_message.hpp>

#include <c10/util/Exception.h>

#include <new>

namespace headroom {

struct Failure {
  Status status = Status::error;
  std::string message{};
};

/// Thrown by a model that knows what its failure means, as a Python model does from the exception's type.
struct ModelFailure : std::runtime_error {
  ModelFailure(const std::string& report, std::string last_line)
      : std::runtime_error(report), cause(std::move(last_line)) {}
  std::string cause;  // what is classified: a traceback's source lines could mention anything
};

inline Failure classify(const std::exception& error, bool allocation_failed = false) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  const auto* from_model = dynamic_cast<const ModelFailure*>(&error);
  const std::string report = from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
  const std::string cause = from_model != nullptr ? from_model->cause : report;
  const bool typed = dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
                     dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  const Status status = typed ? Status::oom : classify_message(cause, allocation_failed);
  return {status, status == Status::error ? report : without_advice(cause)};
}

}  // namespace headroom
