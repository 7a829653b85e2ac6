// What headroom needs of a model.
#pragma once

#include <headroom/config/fields.hpp>

#include <ATen/ATen.h>
#include <torch/nn/module.h>

namespace headroom {

using Tensor = at::Tensor;

/// The arguments of one forward pass, each with the items along its first dimension.
using Batch = std::vector<Tensor>;

/// One item's forward pass, with a multiply-add as 2, split by the unit that runs it since each has its own peak.
struct Flops {
  std::int64_t matrix = 0;      // matrix products and attention
  std::int64_t cudnn = 0;       // convolutions and LSTMs, which may use TF32 where matrix products do not
  std::int64_t vector = 0;      // element-wise work, counted only where it is the bulk of a model
  std::int64_t unknown = 0;     // products of either kind
  std::int64_t float_lstm = 0;  // cuDNN's work that stays in float32 under bfloat16 autocast
  std::int64_t half = 0;        // products whose factors are 16-bit in every precision

  [[nodiscard]] std::int64_t total() const { return matrix + cudnn + vector + unknown + float_lstm + half; }
};

/// A module with a loss and an input maker. It is built in float32; the precision policy converts it and its inputs.
class Network : public torch::nn::Module {
 public:
  /// Random inputs for `items` items, made on `device`.
  [[nodiscard]] virtual Batch batch(std::int64_t items, c10::Device device) const = 0;
  /// The loss, a scalar.
  virtual Tensor forward(const Batch& batch) = 0;
  virtual void backward(const Tensor& loss) { loss.backward(); }
  /// From now on the linear layers multiply in FP8. A model that can says so with `static constexpr bool has_fp8`.
  virtual void use_fp8() { throw InputError("this model has no FP8 form; use bf16"); }
  /// The cost of one item of `batch`, where it is known.
  [[nodiscard]] virtual std::optional<Flops> flops(const Batch& /*batch*/) const { return std::nullopt; }
};

template <class M>
concept Model = std::derived_from<M, Network> && Record<typename M::Options> &&
                std::constructible_from<M, const typename M::Options&, c10::Device> && requires {
                  { M::type } -> std::convertible_to<std::string_view>;  // as spelt in TOML and results
                };

}  // namespace headroom
