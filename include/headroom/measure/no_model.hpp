// What stands in for the model under mode = "load". It tells a source the size of its images, and does no work.
#pragma once

#include <headroom/config/job.hpp>
#include <headroom/models/network.hpp>

namespace headroom {

class NoModel final : public Network {
 public:
  static constexpr std::string_view type = no_model_type;

  struct Options {
    std::int64_t image_size = 224;
    HEADROOM_FIELDS(image_size)

    void check() const { expect_sizes(*this); }
  };

  NoModel(const Options& options, c10::Device device) : size_(options.image_size), loss_(at::zeros({}, device)) {}

  [[nodiscard]] Batch batch(std::int64_t items, c10::Device device) const override {
    return {at::empty({items, 3, size_, size_}, device), at::empty({items}, at::device(device).dtype(at::kLong))};
  }
  Tensor forward(const Batch& /*batch*/) override { return loss_; }

 private:
  std::int64_t size_;
  Tensor loss_;
};

}  // namespace headroom
