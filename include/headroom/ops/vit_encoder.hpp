// ViT up to its head. It is one op, since tuned fuses across its layers and needs only one token of the last.
#pragma once

#include <headroom/ops/gelu_mlp.hpp>
#include <headroom/ops/layer_norm.hpp>
#include <headroom/ops/recompute.hpp>
#include <headroom/ops/self_attention.hpp>
#include <headroom/ops/vit_weights.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/vit/encoder.hpp>
#endif

namespace headroom::ops {

namespace detail {
inline at::Tensor vit_block(const at::Tensor& input, const VitBlock& block, std::int64_t heads, bool training) {
  at::Tensor x = self_attention(ops::layer_norm(input, block.first_norm, VitWeights::epsilon), block.in, block.out,
                                heads, training);
  x = x + input;
  const at::Tensor y = gelu_mlp(ops::layer_norm(x, block.second_norm, VitWeights::epsilon), block.widen, block.narrow);
  return x + y;
}

inline at::Tensor vit_blocks(const at::Tensor& input, const VitWeights& weights) {
  at::Tensor x = input;
  for (const VitBlock& block : weights.blocks) {
    const auto run = [block, heads = weights.heads, training = weights.training](const at::Tensor& tokens) {
      return vit_block(tokens, block, heads, training);
    };
    x = weights.recompute ? recompute(run, x, block.parameters()) : run(x);
  }
  return x;
}
}  // namespace detail

/// Whether `vit_encoder` runs its tuned form.
inline bool fuses_vit([[maybe_unused]] const VitWeights& weights) {
#ifdef HEADROOM_KERNELS
  return fused_vit::covers(weights);
#else
  return false;
#endif
}

/// The class token's features, [batch, width], of images [batch, 3, side, side].
inline at::Tensor vit_encoder(const at::Tensor& images, const VitWeights& weights) {
#ifdef HEADROOM_KERNELS
  if (fuses_vit(weights)) return fused_vit::encode(images, weights);
#endif
  const Affine& embed = weights.embed;
  at::Tensor x = at::conv2d(images, embed.weight, embed.bias, embed.weight.size(-1)).flatten(2).permute({0, 2, 1});
  x = at::cat({weights.class_token.expand({x.size(0), -1, -1}), x}, 1);
  x = ops::layer_norm(detail::vit_blocks(x + weights.positions, weights), weights.norm, VitWeights::epsilon);
  return x.select(1, 0);
}

}  // namespace headroom::ops
