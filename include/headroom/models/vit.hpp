// torchvision's Vision Transformer, with cross-entropy.
#pragma once

#include <headroom/models/inputs.hpp>
#include <headroom/models/layers.hpp>
#include <headroom/ops/vit_encoder.hpp>

namespace headroom::models::vit {

enum class Variant { vit_b_16, vit_b_32, vit_l_16, vit_l_32, vit_h_14 };
constexpr auto names_of(Variant /*tag*/) {
  return std::to_array<std::string_view>({"vit_b_16", "vit_b_32", "vit_l_16", "vit_l_32", "vit_h_14"});
}

struct Architecture {
  std::int64_t patch = 0, layers = 0, heads = 0, width = 0, mlp = 0;
  HEADROOM_FIELDS(patch, layers, heads, width, mlp)
};

constexpr Architecture architecture_of(Variant variant) {
  constexpr auto table = std::to_array<Architecture>({{16, 12, 12, 768, 3072},
                                                      {32, 12, 12, 768, 3072},
                                                      {16, 24, 16, 1024, 4096},
                                                      {32, 24, 16, 1024, 4096},
                                                      {14, 32, 16, 1280, 5120}});
  return table[static_cast<std::size_t>(variant)];
}

struct Options {
  Variant variant = Variant::vit_h_14;
  std::int64_t classes = 1000, image_size = 224;
  bool recompute = false;
  HEADROOM_FIELDS(variant, classes, image_size, recompute)

  void check() const {
    expect_sizes(*this);
    const std::int64_t patch = architecture_of(variant).patch;
    expect(image_size % patch == 0, "image_size", fmt::format("a multiple of {}'s patch, {}", name_of(variant), patch),
           image_size);
  }
};

inline Tensor xavier_uniform(std::int64_t in, std::int64_t out, c10::Device device) {
  const double bound = std::sqrt(6.0) * inverse_root(in + out);
  return uniform({out, in}, -bound, bound, device);
}

class Block : public Module {
 public:
  Block(const Architecture& shape, c10::Device device) {
    const std::int64_t width = shape.width;
    weights_.first_norm = *add<Norm>(*this, "ln_1", width, device);
    const auto attention = add(*this, "self_attention");
    weights_.in.weight = attention->register_parameter("in_proj_weight", xavier_uniform(width, 3 * width, device));
    weights_.in.bias = attention->register_parameter("in_proj_bias", constant({3 * width}, 0, device));
    weights_.out =
        dense(*attention, "out_proj", {fan_in_uniform({width, width}, width, device), constant({width}, 0, device)});
    weights_.second_norm = *add<Norm>(*this, "ln_2", width, device);
    const auto mlp = add(*this, "mlp");
    weights_.widen = dense(*mlp, "0", {xavier_uniform(width, shape.mlp, device), normal({shape.mlp}, 1e-6, device)});
    weights_.narrow = dense(*mlp, "3", {xavier_uniform(shape.mlp, width, device), normal({width}, 1e-6, device)});
  }

  [[nodiscard]] const ops::VitBlock& weights() const { return weights_; }

 private:
  static ops::Dense dense(Module& parent, const char* name, const ops::Affine& values) {
    add<Weights>(parent, name, values);
    return {values};
  }

  ops::VitBlock weights_;
};

class ViT : public Network {
 public:
  static constexpr std::string_view type = "vit";
  static constexpr bool has_fp8 = true;
  using Options = vit::Options;

  ViT(const Options& options, c10::Device device)
      : ViT(architecture_of(checked(options).variant), options.classes, options.image_size, device, options.recompute) {
  }

  /// A size that torchvision has no name for. The patch must divide the image, and the heads the width.
  ViT(const Architecture& shape, std::int64_t classes, std::int64_t image_size, c10::Device device,
      bool recompute = false)
      : shape_(shape), image_size_(image_size), patches_((image_size / shape.patch) * (image_size / shape.patch)) {
    const auto net = add(*this, "net");
    const auto with_zero_bias = [&](at::IntArrayRef sizes, double deviation) {
      return ops::Affine{normal(sizes, deviation, device), constant({sizes[0]}, 0, device)};
    };
    weights_.class_token = net->register_parameter("class_token", constant({1, 1, shape.width}, 0, device));
    // torchvision truncates this normal at ±2, which is over 48 deviations out for each of its variants.
    const std::int64_t patch = shape.patch;
    weights_.embed = *add<Weights>(*net, "conv_proj",
                                   with_zero_bias({shape.width, 3, patch, patch}, inverse_root(3 * patch * patch)));
    const auto encoder = add(*net, "encoder");
    weights_.positions =
        encoder->register_parameter("pos_embedding", normal({1, patches_ + 1, shape.width}, 0.02, device));
    const auto blocks = add<List<Block>>(*encoder, "layers", "encoder_layer_");
    weights_.norm = *add<Norm>(*encoder, "ln", shape.width, device);
    for (std::int64_t i = 0; i < shape.layers; ++i) {
      blocks->append(shape, device);
      weights_.blocks.push_back((*blocks)[i].weights());
    }
    weights_.heads = shape.heads;
    weights_.recompute = recompute;
    // torchvision's head starts at zero, which would zero every other gradient.
    head_ = add<Linear>(*add(*net, "heads"), "head", with_zero_bias({classes, shape.width}, 0.02));
  }

  [[nodiscard]] Batch batch(std::int64_t items, c10::Device device) const override {
    return {at::randn({items, 3, image_size_, image_size_}, float32_on(device)),
            at::randint(head_->weight.size(0), {items}, at::TensorOptions(device).dtype(at::kLong))};
  }

  Tensor forward(const Batch& batch) override {
    expect_inputs(type, batch, inputs());
    return at::cross_entropy_loss(logits(batch[0]), batch[1]);
  }

  [[nodiscard]] Tensor logits(const Tensor& images) const {
    ops::VitWeights weights = weights_;
    weights.training = is_training();
    if (fp8_) {
      const auto scales = fp8_->next_pass(4 * shape_.layers, images.size(0), images.device());
      auto next = scales.begin();
      for (ops::VitBlock& block : weights.blocks) {
        for (ops::Dense* layer : {&block.in, &block.out, &block.widen, &block.narrow}) layer->fp8 = *next++;
      }
    }
    return head_->forward(ops::vit_encoder(images, weights));
  }

  /// The blocks' four linear layers. The embedding, attention itself and the head stay in bfloat16.
  void use_fp8() override {
    if (shape_.width % 16 != 0 || shape_.mlp % 16 != 0) {
      throw InputError(
          fmt::format("fp8 needs widths that are multiples of 16, saw {} and {}", shape_.width, shape_.mlp));
    }
    fp8_ = std::make_shared<ops::Fp8History>();
  }

  [[nodiscard]] std::optional<Flops> flops(const Batch& batch) const override {
    expect_inputs(type, batch, inputs());
    const std::int64_t width = shape_.width, tokens = patches_ + 1;
    const std::int64_t to_attention = 6 * width * width + 4 * tokens * width;  // for one token
    const std::int64_t from_attention = 2 * width * width + 4 * width * shape_.mlp;
    const std::int64_t matrix = shape_.layers * tokens * (to_attention + from_attention) + head_->flops(1);
    const std::int64_t embedding = 2 * patches_ * weights_.embed.weight.numel();
    if (!ops::fuses_vit(weights_)) return Flops{.matrix = matrix, .cudnn = embedding};
    return Flops{.matrix = matrix + embedding - patches_ * from_attention};  // the last block drops the patches
  }

 private:
  [[nodiscard]] std::vector<InputSpec> inputs() const {
    return {{"images", {3, image_size_, image_size_}}, {.name = "labels", .shape = {}, .indices = true}};
  }

  Architecture shape_;
  std::int64_t image_size_, patches_;
  ops::VitWeights weights_;
  std::shared_ptr<Linear> head_;
  std::shared_ptr<ops::Fp8History> fp8_;
};

}  // namespace headroom::models::vit

namespace headroom {
using models::vit::ViT;
}
