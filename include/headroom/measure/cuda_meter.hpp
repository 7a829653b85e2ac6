// Memory on a card: PyTorch's allocator, plus the overhead outside it (the context, library handles, loaded kernels).
#pragma once

#ifdef HEADROOM_CUDA

#include <headroom/measure/meter.hpp>
#include <headroom/measure/nvml.hpp>
#include <headroom/measure/safety.hpp>

#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <unistd.h>

namespace headroom {

namespace cuda_allocator = c10::cuda::CUDACachingAllocator;

/// While it lives, work goes to a stream of our own: a graph cannot be captured on the default one, and the
/// calling program's cached blocks and cuBLAS workspaces, which belong to streams, stay apart from ours.
class CudaMeter final : public Meter {
 public:
  CudaMeter(c10::Device device, const std::string& pci_bus_id, const MemoryOptions& options)
      : index_(device.index()), options_(options), card_(pci_bus_id) {
    const auto before = card_.memory();
    if (before && !at::detail::getCUDAHooks().hasPrimaryContext(index_)) used_before_us_ = before->used;
  }
  CudaMeter(const CudaMeter&) = delete;
  CudaMeter& operator=(const CudaMeter&) = delete;
  ~CudaMeter() override {
    if (!stream_) return;
    try {
      cuda_allocator::setMemoryFraction(fraction_before_, index_);
      drop_cache();
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): the case that broke the context has reported it
    }
  }

  void begin() override {
    (void)cudaGetLastError();
    if (!stream_) start();
    drop_cache();
    measure_overhead();
    const auto [free, total] = free_and_total();
    budget_ = options_.budget_within(free + reserved_now() + overhead_);
    capped_overhead_ = overhead_;
    const double fraction = static_cast<double>(*budget_ - overhead_) / static_cast<double>(total);
    cuda_allocator::setMemoryFraction(std::clamp(fraction, 0.0, fraction_before_), index_);
    if (fraction > fraction_before_) {
      budget_ = static_cast<std::int64_t>(fraction_before_ * static_cast<double>(total)) + overhead_;
    }
    at_begin_ = stats();
    cuda_allocator::resetPeakStats(index_);
  }

  void reset_peaks() override {
    cuda_allocator::emptyCache();
    cuda_allocator::resetPeakStats(index_);
  }

  /// As asked for, since the rounding of blocks varies with where they land.
  [[nodiscard]] std::int64_t allocated_now() const override { return stats().requested_bytes[0].current; }

  [[nodiscard]] bool exhausted() const override {
    // A library that cannot create its handle may call that "not initialised". A full card is the evidence.
    constexpr std::int64_t least_for_a_handle = 128 * MiB;
    const auto memory = card_.memory();
    return (memory && memory->free < least_for_a_handle) || (budget_ && stats().num_ooms > at_begin_.num_ooms);
  }

  [[nodiscard]] bool cap_was_loose() const override { return budget_ && overhead_ > capped_overhead_; }

  void read(Case& measured) override {
    Memory& memory = measured.memory;
    CardState& card = measured.card ? *measured.card : measured.card.emplace();
    const auto whole = card_.memory();
    if (budget_) {
      measure_overhead();
      const auto now = stats();
      memory = {.allocated_bytes = now.allocated_bytes[0].peak,
                .reserved_bytes = now.reserved_bytes[0].peak,
                .process_bytes = now.reserved_bytes[0].peak + overhead_,
                .budget_bytes = budget_,
                .process_source = source_,
                .allocator_retries = now.num_alloc_retries - at_begin_.num_alloc_retries,
                .allocator_ooms = now.num_ooms - at_begin_.num_ooms};
    } else if (whole) {
      memory.budget_bytes = options_.budget_within(whole->free);
    }
    if (memory.budget_bytes) memory.safe_bytes = safe_bytes(*memory.budget_bytes, options_, true);

    card.other_processes = card_.processes();
    const bool listed = std::erase_if(card.other_processes, [](const auto& each) { return each.pid == getpid(); }) > 0;
    if (!listed && budget_) card.other_processes.clear();  // one of them is ourselves, under another id
    card.others_bytes = used_before_us_;
    if (whole && source_ == "nvml-process") {
      card.others_bytes = std::max<std::int64_t>(whole->used - reserved_now() - overhead_, 0);
    }
    add_notes(measured.notes);
  }

 private:
  [[nodiscard]] c10::CachingDeviceAllocator::DeviceStats stats() const {
    return cuda_allocator::getDeviceStats(index_);
  }
  [[nodiscard]] std::int64_t reserved_now() const { return stats().reserved_bytes[0].current; }

  static std::pair<std::int64_t, std::int64_t> free_and_total() {
    std::size_t free = 0, total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return {free, total};
  }

  void start() {
    at::globalContext().lazyInitDevice(c10::kCUDA);
    device_.set_index(index_);
    C10_CUDA_CHECK(cudaDeviceSynchronize());
    static std::map<c10::DeviceIndex, cudaStream_t> streams;  // kept, as the allocator's blocks refer to them
    cudaStream_t& stream = streams[index_];
    if (stream == nullptr) C10_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    fraction_before_ = cuda_allocator::getMemoryFraction(index_);
    stream_.emplace(c10::cuda::getStreamFromExternal(stream, index_));
    // Run cuBLAS and cuDNN once, so that the first cap already allows for their handles.
    const at::Tensor square = at::empty({1, 8, 8, 8}, at::Device(c10::kCUDA, index_));
    (void)at::mm(square[0][0], square[0][1]);
    (void)at::conv2d(square, square);
  }

  void drop_cache() {
    C10_CUDA_CHECK(cudaDeviceSynchronize());
    void* const ours = stream_->current_stream().stream();
    for (auto* workspaces :
         {&at::cuda::cublas_handle_stream_to_workspace(), &at::cuda::cublaslt_handle_stream_to_workspace()}) {
      const std::lock_guard lock(workspaces->mutex);
      std::erase_if(workspaces->map, [&](const auto& entry) { return std::get<1>(entry.first) == ours; });
    }
    cuda_allocator::emptyCache();
  }

  /// The overhead only grows: kernels that were loaded stay, and a graph's share comes back with the next graph.
  void measure_overhead() {
    const std::int64_t reserved = reserved_now();
    const auto processes = options_.accounting == Accounting::process ? card_.processes() : std::vector<OtherProcess>{};
    const auto ours = std::ranges::find(processes, getpid(), &OtherProcess::pid);
    std::int64_t held = 0;
    if (ours != processes.end() && ours->bytes > reserved) {
      source_ = "nvml-process";
      held = *ours->bytes;
    } else if (const auto whole = card_.memory(); whole && used_before_us_) {
      source_ = "card-rise";
      held = whole->used - *used_before_us_;
    } else if (std::size_t free = 0, total = 0; cudaMemGetInfo(&free, &total) == cudaSuccess) {
      source_ = "card-used";
      held = static_cast<std::int64_t>(total - free);
    }
    overhead_ = std::max(overhead_, held - reserved);
  }

  void add_notes(std::vector<std::string>& notes) const {
    if (source_ == "card-rise") {
      notes.emplace_back(nvml::card_rise_note);
    } else if (source_ == "card-used") {
      notes.emplace_back("Process memory is all that is used on the card, as this process's share is not known.");
    }
    for (const char* name : {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"}) {
      if (const char* value = std::getenv(name)) notes.push_back(fmt::format("Measured with {}={}.", name, value));
    }
  }

  c10::DeviceIndex index_;
  MemoryOptions options_;
  nvml::Card card_;
  std::optional<std::int64_t> used_before_us_, budget_;
  std::optional<std::string> source_;
  std::int64_t overhead_ = 0, capped_overhead_ = 0;
  double fraction_before_ = 1;
  c10::CachingDeviceAllocator::DeviceStats at_begin_;
  c10::cuda::OptionalCUDAGuard device_;
  std::optional<c10::cuda::CUDAStreamGuard> stream_;
};

}  // namespace headroom

#endif
