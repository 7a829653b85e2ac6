// The JSON of the published ResUNet benchmark, as a Result.
#pragma once

#include <headroom/config/bytes.hpp>
#include <headroom/result/result.hpp>

namespace headroom {

struct PublishedGpu {
  std::string name{};
  std::optional<double> total_mem_gb{};  // GiB, despite the name
  std::optional<int> major{}, minor{}, multi_processor_count{};
  HEADROOM_FIELDS(name, total_mem_gb, major, minor, multi_processor_count)
};

struct PublishedCase {
  std::string task_id{}, precision{};
  std::optional<bool> oom{};
  std::optional<double> peak_mem_mb{};  // MiB of max_memory_allocated
  std::vector<double> epoch_times_s{}, fwd_times_s{}, bwd_times_s{};
  std::optional<double> avg_epoch_s{}, avg_fwd_s{}, avg_bwd_s{};
  std::optional<std::vector<std::int64_t>> grid_shape{};
  HEADROOM_FIELDS(task_id, precision, oom, peak_mem_mb, epoch_times_s, fwd_times_s, bwd_times_s, avg_epoch_s, avg_fwd_s,
                  avg_bwd_s, grid_shape)
};

namespace detail {
inline std::optional<std::int64_t> published_bytes(std::optional<double> amount, std::int64_t unit) {
  if (!amount) return std::nullopt;
  const double bytes = *amount * static_cast<double>(unit);
  expect(bytes >= 0 && bytes <= 1024.0 * TiB, "", "an amount of memory", *amount);
  return std::llround(bytes);
}

/// The benchmark's own figure is the mean, so that stands in the median's place.
inline std::optional<Series> published_series(std::optional<double> mean, std::vector<double> samples, double scale) {
  if (!mean) return std::nullopt;
  for (double& sample : samples) sample *= scale;
  return Series{.median = *mean * scale, .samples = std::move(samples)};
}

inline Case published_case(const PublishedCase& row, const DeviceInfo& card) {
  if (row.task_id.empty() || row.precision.empty() || !row.oom) {
    throw FieldError("", "it needs task_id, precision and oom, as in the published benchmark's JSON");
  }
  Case measured;
  measured.workload = measured.model = "resunet";
  measured.options = {{"channels", 32}, {"depth", 2}, {"blocks", 1}, {"kernel", 5}, {"recompute", true}};
  measured.data = "zarr";
  measured.sample = row.task_id;
  measured.precision = row.precision;
  measured.device = card.id;
  measured.isolation = Isolation::shared_process;
  measured.status = *row.oom ? Status::oom : Status::ok;
  if (row.grid_shape) measured.input = DensityInput{.shape = *row.grid_shape};
  measured.memory.allocated_bytes = published_bytes(row.peak_mem_mb, MiB);
  measured.memory.budget_bytes = card.memory_bytes;
  if (*row.oom) return measured;
  measured.epoch_s = published_series(row.avg_epoch_s, row.epoch_times_s, 1);
  measured.forward_ms = published_series(row.avg_fwd_s, row.fwd_times_s, 1000);
  measured.backward_ms = published_series(row.avg_bwd_s, row.bwd_times_s, 1000);
  return measured;
}
}  // namespace detail

inline Result from_published(const PublishedGpu& gpu, const std::vector<PublishedCase>& rows) {
  expect(!gpu.name.empty(), "gpu.name", "a card's name", gpu.name);
  DeviceInfo card{.id = "cuda:0",
                  .name = gpu.name,
                  .memory_bytes = detail::published_bytes(gpu.total_mem_gb, GiB),
                  .cores = gpu.multi_processor_count};
  if (gpu.major && gpu.minor) card.capability = fmt::format("{}.{}", *gpu.major, *gpu.minor);
  Result result{.notes = {"The published benchmark's times are means over cold epochs. Its file does not record the "
                          "model, so the options shown are those of its tables."},
                .experiment = {{"published", true}},
                .machine = {.devices = {card}}};
  for (const PublishedCase& row : rows) result.cases.push_back(detail::published_case(row, card));
  return result;
}

inline bool is_published(const Result& result) { return result.experiment.contains("published"); }

}  // namespace headroom
