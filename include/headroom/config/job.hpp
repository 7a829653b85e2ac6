// One point of an experiment's axes, checked and with its defaults filled in.
#pragma once

#include <headroom/config/schema.hpp>
#include <headroom/result/case.hpp>

namespace headroom {

/// The model of an experiment that only loads data, and names none.
inline constexpr std::string_view no_model_type = "none";

/// A subject, and all that is needed to measure it. Paths here are absolute; those in `subject` are as written.
struct Job {
  Subject subject{};
  Settings settings{};
  Json model{}, data{}, sweep{};  // their options
  std::string data_type{}, sweep_type{};
  std::optional<Path> weights{};
  Sample sample{};
  std::string model_axes{};                                               // " hidden=64", for progress
  std::string where{}, device_where{}, ranks_where{}, precision_where{};  // for what is only found wrong later
  Path log_folder{};                                                      // for what a workload prints
  HEADROOM_FIELDS(subject, settings, model, data, sweep, data_type, sweep_type, weights, sample, model_axes, where,
                  device_where, log_folder)
};

}  // namespace headroom
