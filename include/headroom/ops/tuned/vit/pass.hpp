// ViT's blocks and last norm, forward and backward, with the derivatives written out.
#pragma once

#include <headroom/ops/tuned/vit/attention.hpp>
#include <headroom/ops/tuned/vit/factor.hpp>
#include <headroom/ops/vit_weights.hpp>

namespace headroom::ops::fused_vit {

class Pass : public torch::CustomClassHolder {
 public:
  Pass(VitWeights weights, c10::ScalarType product, bool trains)
      : weights_(std::move(weights)),
        product_(product),
        stream_(weights_.positions.scalar_type()),
        types_{kernel_type(product_), kernel_type(stream_), weights_.blocks.front().in.fp8.has_value()},
        tokens_(weights_.positions.size(1)),
        trains_(trains),
        keeps_all_(trains && !weights_.recompute) {}

  /// A stage is a block or the last norm. Forward they run in order, and backward in reverse.
  [[nodiscard]] std::size_t stages() const { return weights_.blocks.size() + 1; }

  [[nodiscard]] std::vector<Tensor> parameters(std::size_t stage) const {
    if (stage < weights_.blocks.size()) return weights_.blocks[stage].parameters();
    return {weights_.norm.weight, weights_.norm.bias};
  }

  /// x: [items * tokens, width]. The last block and the norm return only the class tokens' rows.
  Tensor forward(std::size_t stage, Tensor x) {
    Saved unkept;
    Saved& saved = trains_ ? saved_.emplace_back() : unkept;
    if (stage == weights_.blocks.size()) return normalize(x, weights_.norm, {}, saved.first_norm).rows;
    x = attention_half(x, weights_.blocks[stage], saved);
    if (!trains_) saved = {};
    return mlp_half(x, weights_.blocks[stage], saved);
  }

  /// The gradient of the stage's input, then those of its parameters. It frees, and overwrites, what it has used.
  std::vector<Tensor> backward(std::size_t stage, const Tensor& of_y) {
    TORCH_CHECK(saved_.size() == stage + 1, "the tuned ViT's backward pass can run only once");
    const Dense* before = stage > 0 ? &weights_.blocks[stage - 1].narrow : nullptr;
    if (stage == weights_.blocks.size()) {
      begin_sums(of_y.options().dtype(at::kFloat));
      normalize_backward(saved_.back().first_norm, weights_.norm, of_y.contiguous(), nullptr, before, of_x_);
    } else {
      mlp_half_backward(weights_.blocks[stage], saved_.back(), of_x_);
      attention_half_backward(weights_.blocks[stage], saved_.back(), before, of_x_);
    }
    saved_.pop_back();

    std::vector<Tensor> all{stage > 0 ? of_x_.value : std::exchange(of_x_, {}).value};
    const Tensor sums = std::exchange(sums_[stage], {}).to(stream_);
    std::int64_t next = 0;
    for (const Tensor& parameter : parameters(stage)) {
      all.push_back(std::exchange(gradient(parameter), {}));
      if (parameter.dim() > 1) continue;
      all.back() = sums.narrow(0, next, parameter.numel());
      next += parameter.numel();
    }
    return all;
  }

 private:
  struct SavedNorm {
    Tensor x, moments;
  };
  struct SavedLinear {
    Factor x, weight;  // an `x` that a norm or the GELU made may be left out
  };
  struct Saved {
    SavedNorm first_norm, second_norm;
    SavedLinear in, out, widen, narrow;
    std::optional<Attention> attention;
    Tensor hidden;  // before the GELU
  };
  /// The residual stream's gradient, and the same as a factor for the layer that last added to the stream.
  struct Stream {
    Tensor value;
    Factor factor;
  };

  /// Kernels add up the gradients of vectors in float32. Each stage's lie together, to be cast at once.
  void begin_sums(const at::TensorOptions& options) {
    for (std::size_t stage = 0; stage < stages(); ++stage) {
      std::vector<Tensor> vectors = parameters(stage);
      std::erase_if(vectors, [](const Tensor& parameter) { return parameter.dim() > 1; });
      std::vector<std::int64_t> lengths(vectors.size());
      std::ranges::transform(vectors, lengths.begin(), &Tensor::numel);
      const auto parts = sums_.emplace_back(at::zeros({c10::sum_integers(lengths)}, options)).split_with_sizes(lengths);
      for (std::size_t i = 0; i < parts.size(); ++i) gradient(vectors[i]) = parts[i];
    }
  }

  /// Under autocast, keeping everything takes more memory than compiled PyTorch. So every fourth block then remakes the
  /// GELU's result, which is its largest tensor, and costs only a store in the backward kernel.
  [[nodiscard]] bool keeps_gelu(const VitBlock& block) const {
    return keeps_all_ && (product_ == stream_ || types_.fp8 || (&block - weights_.blocks.data()) % 4 != 0);
  }

  /// Only the class tokens leave the last block, so from its attention on the others are not needed.
  [[nodiscard]] bool is_last(const VitBlock& block) const { return &block == &weights_.blocks.back(); }
  [[nodiscard]] Tensor class_rows(const Tensor& x) const { return x.slice(0, 0, std::nullopt, tokens_); }
  [[nodiscard]] Tensor among_zeros(const Tensor& rows) const {
    Tensor x = at::zeros({rows.size(0) * tokens_, rows.size(1)}, rows.options());
    class_rows(x).copy_(rows);
    return x;
  }

  Tensor attention_half(const Tensor& x, const VitBlock& block, Saved& saved) const {
    Tensor qkv = linear(normalize(x, block.first_norm, block.in, saved.first_norm), block.in, saved.in, keeps_all_);
    const Tensor& y = saved.attention.emplace(std::move(qkv), tokens_, weights_.heads, trains_).y();
    const auto needed = [&](const Tensor& all) { return is_last(block) ? class_rows(all).clone() : all; };
    const Factor mixed = to_factor(needed(y), product_, scale_of(block.out, &Fp8Scales::input), {.columns = trains_});
    return linear(mixed, block.out, saved.out, trains_, needed(x));
  }

  void attention_half_backward(const VitBlock& block, Saved& saved, const Dense* before, Stream& of_x) {
    Tensor of_y = multiply(input_gradient(of_x.factor, saved.out.weight), product_);
    finish_linear(block.out, saved.out, std::exchange(of_x.factor, {}));
    if (is_last(block)) {
      of_y = among_zeros(of_y);
      of_x.value = among_zeros(of_x.value);
    }
    Factor of_qkv = attend_backward(block.in, *saved.attention, of_y);
    saved.attention.reset();
    of_y = multiply(input_gradient(of_qkv, saved.in.weight), product_);
    normalize_backward(saved.first_norm, block.first_norm, of_y, remade(block.in, saved.in, of_y), before, of_x);
    finish_linear(block.in, saved.in, of_qkv);
  }

  Factor attend_backward(const Dense& layer, const Attention& attention, const Tensor& of_y) {
    const bool in_one = attention.sums_columns() && !layer.fp8;
    const Tensor of_qkv = attention.backward(of_y, in_one ? sums_for(layer.bias) : nullptr);
    if (in_one) return Factor::of(of_qkv);
    const Factor cast = layer.fp8 ? Factor::empty(of_qkv, product_, layer.fp8->gradient, {}) : Factor{};
    cast.fill([&](const auto& to) { device::cast_gradient(here(), types_, shape_of(of_qkv), address(of_qkv), to); },
              sums_for(layer.bias));
    return layer.fp8 ? cast : Factor::of(of_qkv);
  }

  Tensor mlp_half(const Tensor& x, const VitBlock& block, Saved& saved) const {
    const Factor y = widen(normalize(x, block.second_norm, block.widen, saved.second_norm), block, saved);
    return linear(y, block.narrow, saved.narrow, keeps_gelu(block), x);
  }

  /// With the GELU.
  Factor widen(const Factor& x, const VitBlock& block, Saved& saved) const {
    const device::Shape shape{x.rows.size(0), static_cast<int>(block.widen.weight.size(0))};
    if (!device::fuses_gelu(here(), types_, shape)) {
      const Tensor& hidden = saved.hidden = linear(x, block.widen, saved.widen, keeps_all_);
      Factor y = trains_ || types_.fp8 ? input_for(block.narrow, hidden) : Factor::of(hidden);
      y.fill([&](const auto& to) { device::gelu(here(), types_, shape, address(hidden), to.factor); });
      return y;
    }
    const Product product = begin_linear(x, block.widen, saved.widen, keeps_all_, product_);
    Factor y = Factor::of(at::empty({shape.rows, shape.columns}, x.rows.options()));
    if (trains_) saved.hidden = at::empty_like(y.rows);
    device::linear_gelu(here(), wide(product), address(product.bias), address(saved.hidden), y.target());
    return y;
  }

  void mlp_half_backward(const VitBlock& block, Saved& saved, Stream& of_x) {
    const Factor of_hidden = gelu_backward(block, saved, of_x.factor);
    finish_linear(block.narrow, saved.narrow, std::exchange(of_x.factor, {}));
    const Tensor of_y = multiply(input_gradient(of_hidden, saved.widen.weight), product_);
    normalize_backward(saved.second_norm, block.second_norm, of_y, remade(block.widen, saved.widen, of_y), &block.out,
                       of_x);
    finish_linear(block.widen, saved.widen, of_hidden);
  }

  Factor gelu_backward(const VitBlock& block, Saved& saved, const Factor& of_output) {
    const Tensor hidden = std::exchange(saved.hidden, {});
    const Product product = input_gradient(of_output, saved.narrow.weight);
    const Factor* y = keeps_gelu(block) || types_.fp8 ? remade(block.narrow, saved.narrow, hidden)
                                                      : &(saved.narrow.x = Factor::of(hidden));
    if (device::fuses_gelu(here(), types_, shape_of(hidden))) {
      Factor of_hidden = Factor::of(at::empty_like(hidden));
      device::linear_gelu_backward(here(), wide(product), address(hidden), target(y),
                                   {of_hidden.target(), sums_for(block.widen.bias)});
      return of_hidden;
    }
    const Tensor of_y = multiply(product, product_);
    Factor of_hidden = types_.fp8 ? Factor::empty(of_y, product_, block.widen.fp8->gradient, {}) : Factor::of(of_y);
    of_hidden.fill(
        [&](const auto& to) {
          device::gelu_backward(here(), types_, shape_of(hidden), address(hidden), target(y), address(of_y), to);
        },
        sums_for(block.widen.bias));
    return of_hidden;
  }

  [[nodiscard]] Factor input_for(const Dense& layer, const Tensor& like) const {
    return Factor::empty(like, product_, scale_of(layer, &Fp8Scales::input), {.columns = keeps_all_});
  }

  /// Room for a layer's input that was not kept, for the backward kernel that passes by it to fill. Otherwise null.
  const Factor* remade(const Dense& layer, SavedLinear& saved, const Tensor& like) const {
    if (keeps_all_) return nullptr;
    return &(saved.x = Factor::empty(like, product_, scale_of(layer, &Fp8Scales::input), {.rows = false}));
  }
  static device::Factor target(const Factor* factor) { return factor != nullptr ? factor->target() : device::Factor{}; }

  /// The result is the stream where it is added to one.
  Tensor linear(const Factor& x, const Dense& layer, SavedLinear& saved, bool keep, const Tensor& stream = {}) const {
    const c10::ScalarType type = stream.defined() ? stream_ : product_;
    Product product = begin_linear(x, layer, saved, keep, type);
    product.addend = stream;
    return multiply(product, type);
  }

  /// Saves the weight for the backward pass, and `x` if it is to `keep` that.
  Product begin_linear(const Factor& x, const Dense& layer, SavedLinear& saved, bool keep, c10::ScalarType type) const {
    const Factor weight = to_factor(layer.weight, product_, scale_of(layer, &Fp8Scales::weight), {.columns = trains_});
    Product product = output_of(x, weight);
    product.bias = layer.bias.to(type);
    if (trains_) saved.weight = {{}, weight.columns, weight.fp8};
    if (keep) saved.x = {{}, x.columns, x.fp8};
    return product;
  }

  void finish_linear(const Dense& layer, SavedLinear& saved, const Factor& of_y) {
    gradient(layer.weight) = multiply_deep(weight_gradient(of_y, std::exchange(saved, {}).x), stream_);
  }

  /// As the input of `next`.
  Factor normalize(const Tensor& x, const Affine& norm, const Dense& next, SavedNorm& saved) const {
    saved = {x, at::empty({x.size(0), 2}, x.options().dtype(at::kFloat))};
    Factor y = input_for(next, x);
    y.fill([&](const auto& to) {
      device::norm(here(), types_, shape_of(x), arguments(saved, norm, to.factor), VitWeights::epsilon);
    });
    return y;
  }

  /// Adds to `of_x`. `before` is the layer that made the norm's input, if one did.
  void normalize_backward(SavedNorm& saved, const Affine& norm, const Tensor& of_y, const Factor* y,
                          const Dense* before, Stream& of_x) {
    const Tensor of_skip = std::exchange(of_x.value, at::empty_like(saved.x));
    const bool differs = before != nullptr && (types_.fp8 || product_ != stream_);
    const Factor copy = differs ? Factor::empty(of_y, product_, scale_of(*before, &Fp8Scales::gradient), {}) : Factor{};
    const Tensor unused_sums = before == nullptr ? at::empty_like(gradient(norm.bias)) : Tensor();
    copy.fill(
        [&](const auto& to) {
          device::norm_backward(
              here(), types_, shape_of(of_y), arguments(saved, norm, target(y)),
              {address(of_y), address(of_skip), address(of_x.value), to, sums_for(norm.weight), sums_for(norm.bias)});
        },
        before != nullptr ? sums_for(before->bias) : address<float>(unused_sums));
    of_x.factor = differs ? copy : Factor::of(of_x.value);
    saved = {};
  }

  static device::Norm arguments(const SavedNorm& saved, const Affine& norm, const device::Factor& y) {
    return {address(saved.x), address(norm.weight), address(norm.bias), address<float>(saved.moments), y};
  }

  Tensor& gradient(const Tensor& parameter) { return gradients_[parameter.unsafeGetTensorImpl()]; }
  float* sums_for(const Tensor& parameter) { return address<float>(gradient(parameter)); }

  VitWeights weights_;
  c10::ScalarType product_, stream_;
  device::Types types_;
  std::int64_t tokens_;
  bool trains_, keeps_all_;
  std::vector<Saved> saved_;
  Stream of_x_;
  std::vector<Tensor> sums_;
  std::unordered_map<const c10::TensorImpl*, Tensor> gradients_;
};

}  // namespace headroom::ops::fused_vit
