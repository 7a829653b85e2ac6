// A fully connected liquid time-constant network (Hasani et al. 2021) that predicts one value per sequence.
#pragma once

#include <headroom/models/inputs.hpp>
#include <headroom/models/layers.hpp>
#include <headroom/ops/liquid_sequence.hpp>

namespace headroom::models::liquid {

struct Options {
  std::int64_t units = 128, features = 16, length = 64, unfolds = 6;
  HEADROOM_FIELDS(units, features, length, unfolds)

  void check() const { expect_sizes(*this); }
};

class Liquid : public Network {
 public:
  static constexpr std::string_view type = "liquid";
  using Options = liquid::Options;

  Liquid(const Options& options, c10::Device device) : options_(checked(options)) {
    const auto synapses = [&](const char* name, std::int64_t sources) {
      const auto group = add(*this, name);
      const std::array shape{sources, options.units};
      return ops::SynapseWeights{group->register_parameter("weight", uniform(shape, 0.001, 1, device)),
                                 group->register_parameter("slope", uniform(shape, 3, 8, device)),
                                 group->register_parameter("midpoint", uniform(shape, 0.3, 0.8, device)),
                                 group->register_parameter("reversal", normal(shape, 1, device).sign())};
    };
    cell_ = {synapses("sensory", options.features), synapses("recurrent", options.units),
             register_parameter("leak", uniform({options.units}, 0.001, 1, device)),
             register_parameter("rest", uniform({options.units}, -0.2, 0.2, device)),
             register_parameter("capacitance", uniform({options.units}, 0.4, 0.6, device))};
    head_ = add<Linear>(*this, "head", options.units, 1, device);
  }

  [[nodiscard]] Batch batch(std::int64_t items, c10::Device device) const override {
    return normal_batch(inputs(options_.length), items, device);
  }

  Tensor forward(const Batch& batch) override {
    expect_inputs(type, batch, inputs(any_size));
    const Tensor potentials = ops::liquid_sequence(batch[0], cell_, options_.unfolds);
    return at::mse_loss(ops::read_out(potentials, *head_), batch[1]);
  }

  [[nodiscard]] std::optional<Flops> flops(const Batch& batch) const override {
    expect_inputs(type, batch, inputs(any_size));
    constexpr std::int64_t per_synapse = 7;  // a difference, three products, a sigmoid and two sums
    constexpr std::int64_t per_update = 8;   // a product, six sums and a quotient
    const std::int64_t per_unit =
        per_synapse * options_.features + options_.unfolds * (per_synapse * options_.units + per_update);
    return Flops{.matrix = head_->flops(1), .vector = batch[0].size(1) * options_.units * per_unit};
  }

 private:
  [[nodiscard]] std::vector<InputSpec> inputs(std::int64_t length) const {
    return {{"x", {length, options_.features}}, {"target", {1}}};
  }

  Options options_;
  ops::LiquidWeights cell_;
  std::shared_ptr<Linear> head_;
};

}  // namespace headroom::models::liquid

namespace headroom {
using models::liquid::Liquid;
}
