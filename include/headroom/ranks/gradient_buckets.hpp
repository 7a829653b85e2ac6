// c10d's Reducer, driven as DistributedDataParallel drives it, so that memory and times carry over to that.
#pragma once

#include <headroom/config/settings.hpp>
#include <headroom/measure/peers.hpp>
#include <headroom/ranks/exposed_time.hpp>

#include <torch/csrc/distributed/c10d/logger.hpp>
#include <torch/csrc/distributed/c10d/reducer.hpp>

#include <set>

namespace headroom::ranks {

using Group = c10::intrusive_ptr<c10d::ProcessGroup>;

/// From rank 0. Tied tensors are listed once for each module, and sent once.
inline void broadcast(const Group& group, const std::vector<Tensor>& tensors) {
  constexpr std::size_t piece_bytes = 250 * MiB;
  std::set<const c10::TensorImpl*> seen;
  std::vector<Tensor> values;
  for (const Tensor& each : tensors) {
    if (each.defined() && seen.insert(each.unsafeGetTensorImpl()).second) values.push_back(each.detach());
  }
  if (!values.empty()) c10d::broadcast_coalesced(group, values, piece_bytes);
}

class GradientBuckets final : public GradientExchange {
 public:
  GradientBuckets(Group group, Network& network, c10::Device device, const ParallelOptions& options)
      : group_(std::move(group)), network_(network), find_unused_(options.find_unused) {
    std::set<const c10::TensorImpl*> seen;
    for (const auto& each : network.named_parameters()) {
      if (!each->requires_grad() || !seen.insert(each->unsafeGetTensorImpl()).second) continue;
      if (each->numel() == 0) {
        throw InputError(each.key() + " has no size yet: ranks need a lazy module to have run once in its factory");
      }
      names_[weights_.size()] = each.key();
      weights_.push_back(*each);
    }
    exposed_ = std::make_unique<ExposedTime>(weights_, device);
    const std::int64_t cap = options.bucket.count,
                       first_cap = std::min<std::int64_t>(cap, c10d::kDefaultFirstBucketBytes);
    // Unless weights may go unused, the first step has one bucket, and shows in which order gradients come.
    std::vector<std::size_t> limits{std::numeric_limits<std::int64_t>::max()};
    if (find_unused_) limits = {static_cast<std::size_t>(first_cap), static_cast<std::size_t>(cap)};
    auto buckets = std::get<0>(c10d::compute_bucket_assignment_by_size(weights_, limits));
    std::ranges::reverse(buckets);
    reducer_ = std::make_shared<c10d::Reducer>(weights_, std::move(buckets), group_, std::vector<bool>{}, cap,
                                               find_unused_, /*gradient_as_bucket_view=*/false, names_, first_cap,
                                               /*skip_all_reduce_unused_params=*/false, /*use_python_reducer=*/false,
                                               std::vector<std::int64_t>{});
    // When the unused weights change between steps, the reducer calls its logger without asking whether it has one.
    logger_ = std::make_shared<c10d::Logger>(reducer_);
    reducer_->set_logger(logger_);
  }

  void start_step() override {
    reducer_->prepare_for_forward();
    reducer_->rebuild_buckets();
    broadcast(group_, network_.buffers());
  }

  void backward(const Tensor& loss) override {
    reducer_->prepare_for_backward({loss});
    exposed_->start();
    network_.backward(loss);
    exposed_->stop();
    if (!find_unused_) expect_all_used();
    reducer_->check_finalized();
  }

  [[nodiscard]] double exposed_ms() const override { return exposed_->ms(); }

 private:
  void expect_all_used() const {
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i].grad().defined()) continue;
      throw InputError(fmt::format("{} got no gradient, so its bucket was never sent: set parallel.find_unused = true",
                                   names_.at(i)));
    }
  }

  Group group_;
  Network& network_;
  bool find_unused_;
  std::unique_ptr<ExposedTime> exposed_;
  std::vector<Tensor> weights_;
  std::unordered_map<std::size_t, std::string> names_;
  // Their destructors may throw, which a member's must not.
  std::shared_ptr<c10d::Reducer> reducer_;
  std::shared_ptr<c10d::Logger> logger_;
};

}  // namespace headroom::ranks
