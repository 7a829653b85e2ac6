// One convolution with a squared error. A training step runs its forward pass and every gradient, the input's too.
#pragma once

#include <headroom/models/network.hpp>
#include <headroom/ops/convolution.hpp>
#include <headroom/ops/layout.hpp>

namespace headroom {

class Conv : public Network {
 public:
  static constexpr std::string_view type = "conv";
  using Options = ConvProblem;

  Conv(Options options, c10::Device device) : problem_(std::move(options)) {
    problem_.check();
    const ConvShape shape = problem_.weight_shape();
    const double bound = std::sqrt(static_cast<double>(shape.front()) / ConvProblem::volume(shape));  // as PyTorch's
    weight_ = register_parameter("weight",
                                 ops::empty_in_layout(shape, problem_.weight_layout, device).uniform_(-bound, bound));
    if (problem_.bias) {
      bias_ = register_parameter("bias", at::empty({problem_.out_channels}, device).uniform_(-bound, bound));
    }
  }

  [[nodiscard]] Batch batch(std::int64_t items, c10::Device device) const override {
    return {ops::empty_in_layout(problem_.input_shape(items), problem_.in_layout, device).normal_(),
            ops::empty_in_layout(problem_.output_shape(items), problem_.out_layout, device).normal_()};
  }

  Tensor forward(const Batch& batch) override {
    const Tensor input = batch.at(0).detach().requires_grad_(at::GradMode::is_enabled());
    const Tensor output = ops::in_layout(ops::convolution(input, weight_, bias_, problem_), problem_.out_layout);
    return at::mse_loss(output, batch.at(1));
  }

  [[nodiscard]] std::optional<Flops> flops(const Batch& batch) const override {
    ConvProblem given = problem_;
    given.size = batch.at(0).sizes().slice(2).vec();
    const std::int64_t flops = given.flops_per_item(ConvPass::forward);
    return ops::tunes_convolution(batch[0], weight_, problem_) ? Flops{.half = flops} : Flops{.cudnn = flops};
  }

 private:
  ConvProblem problem_;
  Tensor weight_, bias_;
};

}  // namespace headroom
