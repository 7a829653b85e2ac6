// A stack of Mamba-2 layers (Dao and Gu 2024) that predicts one value per time step.
#pragma once

#include <headroom/models/inputs.hpp>
#include <headroom/models/layers.hpp>
#include <headroom/ops/mamba_stack.hpp>

namespace headroom::models::mamba2 {

struct Options {
  std::int64_t d_model = 256, layers = 4, d_state = 64, head_dim = 64, length = 256, features = 16;
  HEADROOM_FIELDS(d_model, layers, d_state, head_dim, length, features)

  void check() const {
    expect_sizes(*this);
    expect(inner() % head_dim == 0, "head_dim", fmt::format("a divisor of twice d_model, {}", inner()), head_dim);
  }

  [[nodiscard]] std::int64_t inner() const { return 2 * d_model; }
  [[nodiscard]] std::int64_t heads() const { return inner() / head_dim; }
  /// The channels that pass through the convolution: the scan's x, b and c.
  [[nodiscard]] std::int64_t mixed() const { return inner() + 2 * d_state; }
};

class Layer : public Module {
 public:
  static constexpr std::int64_t taps = 4;

  Layer(const Options& options, c10::Device device) : options_(options) {
    const std::int64_t inner = options.inner(), heads = options.heads(), mixed = options.mixed();
    scan_ = {register_parameter("dt_bias", at::logspace(-3, -1, heads, 10, float32_on(device)).expm1().log()),
             register_parameter("A_log", at::linspace(1, 16, heads, float32_on(device)).log()),
             register_parameter("D", constant({heads}, 1, device))};
    pre_norm_ = add<Norm>(*this, "pre_norm", options.d_model, device, Bias::without);
    in_ = add<Linear>(*this, "in_proj", options.d_model, inner + mixed + heads, device, Bias::without);
    conv_ = add<Weights>(*this, "conv1d", default_init({mixed, 1, taps}, device));
    norm_ = add<Norm>(*this, "norm", inner, device, Bias::without);
    out_ = add<Linear>(*this, "out_proj", inner, options.d_model, device, Bias::without);
  }

  [[nodiscard]] ops::MambaWeights weights() const {
    return {pre_norm_->weight, in_->weight, {conv_->weight, conv_->bias}, scan_, norm_->weight, out_->weight};
  }

  /// The projections, and the scan's products over whole chunks. Fused, it needs none to carry states between them.
  [[nodiscard]] std::int64_t flops(std::int64_t length, bool fused) const {
    const std::int64_t inner = options_.inner(), state = options_.d_state;
    const std::int64_t chunks = (length + ops::scan_chunk - 1) / ops::scan_chunk, padded = chunks * ops::scan_chunk;
    const std::int64_t inside = padded * ops::scan_chunk * (state + inner);
    const std::int64_t through_state = (2 * padded + (fused ? 0 : chunks * chunks)) * state * inner;
    return in_->flops(length) + 2 * (inside + through_state) + out_->flops(length);
  }
  [[nodiscard]] std::int64_t conv_flops(std::int64_t length) const { return conv_->flops(length + taps - 1); }

 private:
  Options options_;
  ops::ScanWeights scan_;
  std::shared_ptr<Norm> pre_norm_, norm_;
  std::shared_ptr<Linear> in_, out_;
  std::shared_ptr<Weights> conv_;
};

class Mamba2 : public Network {
 public:
  static constexpr std::string_view type = "mamba2";
  using Options = mamba2::Options;

  Mamba2(const Options& options, c10::Device device)
      : options_(checked(options)),
        embed_(add<Linear>(*this, "embed", options.features, options.d_model, device)),
        layers_(add<List<Layer>>(*this, "layers")),
        norm_(add<Norm>(*this, "norm", options.d_model, device, Bias::without)),
        head_(add<Linear>(*this, "head", options.d_model, 1, device)) {
    for (std::int64_t i = 0; i < options.layers; ++i) layers_->append(options, device);
  }

  [[nodiscard]] Batch batch(std::int64_t items, c10::Device device) const override {
    return normal_batch(inputs(options_.length), items, device);
  }

  Tensor forward(const Batch& batch) override {
    expect_inputs(type, batch, inputs(any_size));
    std::vector<ops::MambaWeights> layers(layers_->size());
    for (std::size_t i = 0; i < layers.size(); ++i) layers[i] = (*layers_)[i].weights();
    Tensor y = embed_->forward(batch[0]);
    y = ops::mamba_stack(std::move(y), layers, norm_->weight);
    y = head_->forward(y);
    return at::mse_loss(y, batch[1]);
  }

  [[nodiscard]] std::optional<Flops> flops(const Batch& batch) const override {
    expect_inputs(type, batch, inputs(any_size));
    const std::int64_t length = batch[0].size(1);
    const Layer& layer = (*layers_)[0];
    const std::int64_t layers = options_.layers * layer.flops(length, ops::fuses_mamba(batch[0], layer.weights()));
    return Flops{.matrix = embed_->flops(length) + layers + head_->flops(length),
                 .cudnn = options_.layers * layer.conv_flops(length)};
  }

 private:
  [[nodiscard]] std::vector<InputSpec> inputs(std::int64_t length) const {
    return {{"x", {length, options_.features}}, {"target", {length, 1}}};
  }

  Options options_;
  std::shared_ptr<Linear> embed_;
  std::shared_ptr<List<Layer>> layers_;
  std::shared_ptr<Norm> norm_;
  std::shared_ptr<Linear> head_;
};

}  // namespace headroom::models::mamba2

namespace headroom {
using models::mamba2::Mamba2;
}
