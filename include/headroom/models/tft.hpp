// The Temporal Fusion Transformer (Lim et al. 2021) on real-valued inputs, with the quantile loss.
#pragma once

#include <headroom/models/inputs.hpp>
#include <headroom/models/layers.hpp>
#include <headroom/ops/lstm.hpp>
#include <headroom/ops/quantile_loss.hpp>
#include <headroom/ops/select_variables.hpp>
#include <headroom/ops/shared_value_attention.hpp>

namespace headroom::models::tft {

struct Options {
  std::int64_t hidden = 256, heads = 8, past = 168, horizon = 24, statics = 5, known = 4, observed = 8, lstm_layers = 1;

  static void fields(auto& self, auto&& visit) {
    NLOHMANN_JSON_PASTE(HEADROOM_VISIT_FIELD, hidden, heads, past, horizon)
    visit("static", self.statics);  // no member can have this name
    NLOHMANN_JSON_PASTE(HEADROOM_VISIT_FIELD, known, observed, lstm_layers)
  }

  void check() const {
    expect(observed >= 0, "observed", "an integer that is not negative", observed);
    Options sizes = *this;
    sizes.observed = std::max<std::int64_t>(observed, 1);  // the only count that may be 0
    expect_sizes(sizes);
    expect(hidden % heads == 0, "heads", fmt::format("a divisor of hidden, {}", hidden), heads);
  }
};

enum class Context { with, without };

class GateAddNorm : public Module {
 public:
  GateAddNorm(std::int64_t in, std::int64_t out, c10::Device device)
      : gate_(add<Linear>(*this, "gate", in, 2 * out, device)), norm_(add<Norm>(*this, "norm", out, device)) {}

  [[nodiscard]] Tensor forward(const Tensor& x, const Tensor& skip) const {
    return ops::gate_add_norm(x, skip, weights());
  }
  [[nodiscard]] ops::GateWeights weights() const { return {*gate_, *norm_}; }
  [[nodiscard]] std::int64_t flops(std::int64_t steps) const { return gate_->flops(steps); }

 private:
  std::shared_ptr<Linear> gate_;
  std::shared_ptr<Norm> norm_;
};

class GatedResidual : public Module {
 public:
  GatedResidual(std::int64_t in, std::int64_t hidden, std::int64_t out, Context context, c10::Device device)
      : inner_(add<Linear>(*this, "inner", in, hidden, device)),
        context_(context == Context::with ? add<Linear>(*this, "context", hidden, hidden, device, Bias::without)
                                          : nullptr),
        outer_(add<Linear>(*this, "outer", hidden, hidden, device)),
        shortcut_(in == out ? nullptr : add<Linear>(*this, "shortcut", in, out, device)),
        out_(add<GateAddNorm>(*this, "out", hidden, out, device)) {}
  GatedResidual(std::int64_t width, c10::Device device)
      : GatedResidual(width, width, width, Context::without, device) {}

  /// context: [batch, hidden], the same for every step.
  [[nodiscard]] Tensor forward(const Tensor& x, const Tensor& context = {}) const {
    return ops::gated_residual(x, context, weights());
  }
  [[nodiscard]] ops::ResidualWeights weights() const {
    const auto if_any = [](const std::shared_ptr<Linear>& layer) { return layer ? *layer : ops::Affine{}; };
    return {*inner_, if_any(context_), *outer_, if_any(shortcut_), out_->weights()};
  }
  [[nodiscard]] std::int64_t flops(std::int64_t steps) const {
    return inner_->flops(steps) + (ops::folds_outer_layer(weights()) ? 0 : outer_->flops(steps)) +
           (shortcut_ ? shortcut_->flops(steps) : 0) + context_and_gate_flops(steps);
  }
  [[nodiscard]] std::int64_t context_and_gate_flops(std::int64_t steps) const {
    return (context_ ? context_->flops(1) : 0) + out_->flops(steps);
  }

 private:
  std::shared_ptr<Linear> inner_, context_, outer_, shortcut_;
  std::shared_ptr<GateAddNorm> out_;
};

inline std::vector<ops::ResidualWeights> weights_of(const List<GatedResidual>& networks) {
  std::vector<ops::ResidualWeights> weights(networks.size());
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = networks[i].weights();
  return weights;
}

/// Embeds each of `count` variables, and blends them with weights that depend on all.
class SelectVariables : public Module {
 public:
  SelectVariables(std::int64_t count, std::int64_t hidden, Context context, c10::Device device)
      : scale_(register_parameter("scale", normal({count, hidden}, inverse_root(hidden), device))),
        shift_(register_parameter("shift", constant({count, hidden}, 0, device))),
        weigh_(add<GatedResidual>(*this, "weigh", count * hidden, hidden, count, context, device)),
        each_(add<List<GatedResidual>>(*this, "each")) {
    for (std::int64_t i = 0; i < count; ++i) each_->append(hidden, device);
  }

  [[nodiscard]] Tensor forward(const Tensor& x, const Tensor& context = {}) const {
    return ops::select_variables(x, context, weights());
  }
  [[nodiscard]] std::int64_t flops(std::int64_t steps) const {
    if (!ops::folds_embeddings(weights())) return weigh_->flops(steps) + each_->flops(steps);
    const std::int64_t count = scale_.size(0), weigh_inputs = 2 * steps * count * (scale_.size(1) + count);
    return weigh_inputs + weigh_->context_and_gate_flops(steps) + count * (*each_)[0].context_and_gate_flops(steps);
  }

 private:
  [[nodiscard]] ops::SelectionWeights weights() const {
    return {scale_, shift_, weigh_->weights(), weights_of(*each_)};
  }

  Tensor scale_, shift_;
  std::shared_ptr<GatedResidual> weigh_;
  std::shared_ptr<List<GatedResidual>> each_;
};

class Lstm : public Module {
 public:
  Lstm(std::int64_t hidden, std::int64_t depth, c10::Device device) {
    for (std::int64_t layer = 0; layer < depth; ++layer) {
      const auto create = [&](std::string_view name, at::IntArrayRef shape) {
        weights_.push_back(
            register_parameter(fmt::format("{}_l{}", name, layer), fan_in_uniform(shape, hidden, device)));
      };
      for (const char* name : {"weight_ih", "weight_hh"}) create(name, {4 * hidden, hidden});
      for (const char* name : {"bias_ih", "bias_hh"}) create(name, {4 * hidden});
    }
    ops::flatten_lstm(weights_);
  }

  // A conversion gives each weight a buffer of its own.
  void to(c10::Device device, c10::ScalarType type, bool non_blocking = false) override {
    Module::to(device, type, non_blocking);
    ops::flatten_lstm(weights_);
  }
  void to(c10::ScalarType type, bool non_blocking = false) override { to(weights_[0].device(), type, non_blocking); }
  void to(c10::Device device, bool non_blocking = false) override {
    to(device, weights_[0].scalar_type(), non_blocking);
  }

  [[nodiscard]] ops::LstmOutput forward(const Tensor& x, const ops::LstmState& state) const {
    return ops::lstm(x, state, weights_, is_training());
  }
  /// x: [batch, steps, ...].
  void add_flops(const Tensor& x, Flops& flops) const {
    std::int64_t products = 0;
    for (const Tensor& weight : weights_) products += weight.dim() == 2 ? weight.numel() : 0;
    const ops::LstmArithmetic arithmetic = ops::lstm_arithmetic(x, weights_);
    std::int64_t& if_not_cudnn = arithmetic == ops::LstmArithmetic::matrix ? flops.matrix : flops.float_lstm;
    (arithmetic == ops::LstmArithmetic::cudnn ? flops.cudnn : if_not_cudnn) += 2 * x.size(1) * products;
  }

 private:
  std::vector<Tensor> weights_;
};

class TFT : public Network {
 public:
  static constexpr std::string_view type = "tft";
  using Options = tft::Options;

  TFT(const Options& options, c10::Device device) : options_(checked(options)) {
    const std::int64_t hidden = options.hidden, head_dim = hidden / options.heads;
    const auto select = [&](const char* name, std::int64_t count, Context context) {
      return add<SelectVariables>(*this, name, count, hidden, context, device);
    };
    const auto gate = [&](const char* name) { return add<GateAddNorm>(*this, name, hidden, hidden, device); };
    const auto project = [&](const char* name, std::int64_t in, std::int64_t out) -> ops::Affine {
      return *add<Linear>(*this, name, in, out, device, Bias::without);
    };
    select_static_ = select("select_static", options.statics, Context::without);
    contexts_ = add<List<GatedResidual>>(*this, "contexts");
    for (int i = 0; i < 4; ++i) contexts_->append(hidden, device);
    select_past_ = select("select_past", options.known + options.observed, Context::with);
    select_future_ = select("select_future", options.known, Context::with);
    encoder_ = add<Lstm>(*this, "encoder", hidden, options.lstm_layers, device);
    decoder_ = add<Lstm>(*this, "decoder", hidden, options.lstm_layers, device);
    after_lstm_ = gate("after_lstm");
    enrich_ = add<GatedResidual>(*this, "enrich", hidden, hidden, hidden, Context::with, device);
    attention_ = {project("query", hidden, hidden), project("key", hidden, hidden), project("value", hidden, head_dim),
                  project("mix", head_dim, hidden)};
    after_attention_ = gate("after_attention");
    feed_forward_ = add<GatedResidual>(*this, "feed_forward", hidden, device);
    after_block_ = gate("after_block");
    head_ = add<Linear>(*this, "head", hidden, 3, device);

    quantiles_ = register_buffer("quantiles", at::tensor({0.1F, 0.5F, 0.9F}, float32_on(device)));
    const Tensor all = at::ones({options.horizon, options.past + options.horizon}, float32_on(device).dtype(at::kBool));
    visible_ = register_buffer("visible", all.tril(options.past));
  }

  [[nodiscard]] Batch batch(std::int64_t items, c10::Device device) const override {
    return normal_batch(inputs(), items, device);
  }

  Tensor forward(const Batch& batch) override {
    expect_inputs(type, batch, inputs());
    const Tensor selected = select_static_->forward(batch[0]);
    const std::vector<Tensor> contexts = ops::gated_residuals(selected, weights_of(*contexts_));
    const Tensor &for_selection = contexts[0], &for_enrichment = contexts[1], &hidden = contexts[2],
                 &cell = contexts[3];

    const Tensor past = select_past_->forward(batch[1], for_selection);
    const Tensor future = select_future_->forward(batch[2], for_selection);
    const std::array<std::int64_t, 3> per_layer{options_.lstm_layers, 1, 1};
    const ops::LstmOutput encoded = encoder_->forward(past, {hidden.repeat(per_layer), cell.repeat(per_layer)});
    const ops::LstmOutput decoded = decoder_->forward(future, encoded.state);
    Tensor temporal = at::cat({encoded.sequence, decoded.sequence}, 1);
    temporal = after_lstm_->forward(temporal, at::cat({past, future}, 1));

    const Tensor enriched = enrich_->forward(temporal, for_enrichment);
    Tensor x = ops::shared_value_attention(ahead(enriched), enriched, attention_, options_.heads, visible_);
    x = after_attention_->forward(x, ahead(enriched));
    Tensor y = feed_forward_->forward(x);
    y = after_block_->forward(y, ahead(temporal));
    return ops::quantile_loss(std::move(y), *head_, batch[3], quantiles_);
  }

  [[nodiscard]] std::optional<Flops> flops(const Batch& batch) const override {
    expect_inputs(type, batch, inputs());
    const std::int64_t past = options_.past, horizon = options_.horizon, steps = past + horizon;
    const std::int64_t selection =
        select_static_->flops(1) + contexts_->flops(1) + select_past_->flops(past) + select_future_->flops(horizon);
    // A query, a key, a value and a mix for each step that has one, and two products for each pair of steps.
    const std::int64_t both_widths = options_.hidden + options_.hidden / options_.heads;
    const std::int64_t attention = 2 * both_widths * (options_.hidden * (horizon + steps) + horizon * steps);
    const std::int64_t rest = after_lstm_->flops(steps) + enrich_->flops(steps) + after_attention_->flops(horizon) +
                              feed_forward_->flops(horizon) + after_block_->flops(horizon) + head_->flops(horizon);
    Flops flops{.matrix = selection + attention + rest};
    encoder_->add_flops(batch[1], flops);
    decoder_->add_flops(batch[2], flops);
    return flops;
  }

 private:
  [[nodiscard]] std::vector<InputSpec> inputs() const {
    return {{"static", {options_.statics}},
            {"past", {options_.past, options_.known + options_.observed}},
            {"future", {options_.horizon, options_.known}},
            {"target", {options_.horizon, 1}}};
  }

  [[nodiscard]] Tensor ahead(const Tensor& sequence) const { return sequence.slice(1, options_.past); }

  Options options_;
  std::shared_ptr<SelectVariables> select_static_, select_past_, select_future_;
  std::shared_ptr<List<GatedResidual>> contexts_;
  std::shared_ptr<Lstm> encoder_, decoder_;
  std::shared_ptr<GateAddNorm> after_lstm_, after_attention_, after_block_;
  std::shared_ptr<GatedResidual> enrich_, feed_forward_;
  ops::SharedValueWeights attention_;
  std::shared_ptr<Linear> head_;
  Tensor quantiles_, visible_;
};

}  // namespace headroom::models::tft

namespace headroom {
using models::tft::TFT;
}
