// A periodic 3-D residual U-Net for charge densities, whose output keeps the input's total charge.
#pragma once

#include <headroom/models/inputs.hpp>
#include <headroom/models/layers.hpp>
#include <headroom/ops/residual_block.hpp>

namespace headroom::models::resunet {

using Grid = std::array<std::int64_t, 3>;

/// The grid `level` halvings down; an odd side rounds up.
inline Grid coarser(Grid grid, std::int64_t level) {
  for (std::int64_t& side : grid) side = ((side - 1) >> level) + 1;
  return grid;
}

struct Options {
  Grid grid{56, 56, 1080};  // of synthetic inputs; the model takes any
  std::int64_t channels = 32, depth = 2, blocks = 1, kernel = 5;
  bool recompute = false;
  HEADROOM_FIELDS(grid, channels, depth, blocks, kernel, recompute)

  void check() const {
    expect_sizes(*this);
    expect(kernel % 2 == 1, "kernel", "an odd size", kernel);
    expect(depth <= 20 && channels << depth <= 1 << 20, "depth",
           fmt::format("a depth at which {} channels, doubled at each level, stay within 1048576", channels), depth);
    expect(can_run(grid), "grid", smallest_grid(), grid);
  }

  /// Padding may wrap around only once, and a norm needs more than one value.
  [[nodiscard]] bool can_run(const Grid& sides) const {
    const auto [shortest, longest] = std::ranges::minmax(coarser(sides, depth));
    return shortest >= kernel / 2 && longest > 1;
  }
  [[nodiscard]] std::string smallest_grid() const {
    const std::int64_t above = std::max<std::int64_t>(kernel / 2 - 1, 1) << depth;
    return fmt::format("{} above {}, for kernel {} at depth {}", kernel > 3 ? "sides" : "a side", above, kernel, depth);
  }
};

class Conv : public Weights {
 public:
  Conv(std::int64_t in, std::int64_t out, std::int64_t kernel, c10::Device device)
      : Weights(default_init({out, in, kernel, kernel, kernel}, device)) {}
};

class PReLU : public Weights {
 public:
  explicit PReLU(c10::Device device) : Weights({constant({1}, 0.25, device)}) {}
};

class ConvNormAct : public Module {
 public:
  ConvNormAct(std::int64_t in, std::int64_t out, std::int64_t kernel, c10::Device device)
      : conv_(add<Conv>(*this, "conv", in, out, kernel, device)), act_(add<PReLU>(*this, "act", device)) {}

  [[nodiscard]] ops::ConvAct weights() const { return {*conv_, act_->weight}; }
  [[nodiscard]] std::int64_t flops(std::int64_t output_voxels) const { return conv_->flops(output_voxels); }

 private:
  std::shared_ptr<Conv> conv_;
  std::shared_ptr<PReLU> act_;
};

class Residual : public Module {
 public:
  Residual(std::int64_t in, std::int64_t out, const Options& options, c10::Device device)
      : first_(add<ConvNormAct>(*this, "first", in, out, options.kernel, device)),
        second_(add<Conv>(*this, "second", out, out, options.kernel, device)),
        shortcut_(in == out ? nullptr : add<Conv>(*this, "shortcut", in, out, 1, device)),
        act_(add<PReLU>(*this, "act", device)),
        recompute_(options.recompute) {}

  /// The input is `parts`, joined along their channels.
  [[nodiscard]] Tensor forward(at::TensorList parts) const {
    const ops::Affine shortcut = shortcut_ ? ops::Affine(*shortcut_) : ops::Affine();
    return ops::residual_block(parts, {first_->weights(), {*second_, act_->weight}, shortcut}, recompute_);
  }
  [[nodiscard]] std::int64_t flops(std::int64_t voxels) const {
    return first_->flops(voxels) + second_->flops(voxels) + (shortcut_ ? shortcut_->flops(voxels) : 0);
  }

 private:
  std::shared_ptr<ConvNormAct> first_;
  std::shared_ptr<Conv> second_, shortcut_;
  std::shared_ptr<PReLU> act_;
  bool recompute_;
};

class Stage : public List<Residual> {
 public:
  Stage(std::int64_t in, std::int64_t out, std::int64_t blocks, const Options& options, c10::Device device) {
    for (std::int64_t i = 0; i < blocks; ++i) append(i == 0 ? in : out, out, options, device);
  }

  [[nodiscard]] Tensor forward(at::TensorList parts) const {
    Tensor x = (*this)[0].forward(parts);
    for (std::size_t i = 1; i < size(); ++i) x = (*this)[i].forward(x);
    return x;
  }
};

class ResUNet : public Network {
 public:
  static constexpr std::string_view type = "resunet";
  using Options = resunet::Options;

  ResUNet(const Options& options, c10::Device device) : options_(checked(options)) {
    const std::int64_t widest = options.channels << options.depth;
    stem_ = add<Residual>(*this, "stem", 1, options.channels, options, device);
    encode_ = add<List<Stage>>(*this, "encode");
    shrink_ = add<List<ConvNormAct>>(*this, "shrink");
    for (std::int64_t width = options.channels; width < widest; width *= 2) {
      encode_->append(width, width, options.blocks, options, device);
      shrink_->append(width, 2 * width, 3, device);
    }
    middle_ = add<Stage>(*this, "middle", widest, widest, 2 * options.blocks, options, device);
    grow_ = add<List<ConvNormAct>>(*this, "grow");
    decode_ = add<List<Stage>>(*this, "decode");
    for (std::int64_t width = widest / 2; width >= options.channels; width /= 2) {
      grow_->append(2 * width, width, 3, device);
      decode_->append(2 * width, width, options.blocks, options, device);
    }
    head_ = add<Conv>(*this, "head", options.channels, 1, 1, device);
  }

  [[nodiscard]] Batch batch(std::int64_t items, c10::Device device) const override {
    const std::array<std::int64_t, 5> shape{items, 1, options_.grid[0], options_.grid[1], options_.grid[2]};
    return {at::rand(shape, float32_on(device)), at::rand(shape, float32_on(device))};
  }

  /// The absolute error as a share of the target's charge, summed over the items.
  Tensor forward(const Batch& batch) override {
    expect_densities(batch);
    const Tensor& target = batch[1];
    Tensor error = predict(batch[0]) - target;
    error = error.abs();
    error = error / charge(target);
    return error.sum();
  }

  [[nodiscard]] std::optional<Flops> flops(const Batch& batch) const override {
    expect_densities(batch);
    const auto voxels = [&](std::size_t level) {
      return c10::multiply_integers(coarser(grid_of(batch[0]), static_cast<std::int64_t>(level)));
    };
    const std::size_t depth = encode_->size();
    Flops flops;
    const auto count = [&](std::int64_t kernel, std::size_t level, std::int64_t of_layers) {
      (ops::convolves_in_half(batch[0], kernel, options_.channels << level) ? flops.half : flops.cudnn) += of_layers;
    };
    count(options_.kernel, 0, stem_->flops(voxels(0)));
    count(options_.kernel, depth, middle_->flops(voxels(depth)));
    count(3, 0, head_->flops(voxels(0)));
    for (std::size_t level = 0; level < depth; ++level) {
      const std::size_t up = depth - 1 - level;
      count(options_.kernel, level, (*encode_)[level].flops(voxels(level)) + (*decode_)[up].flops(voxels(level)));
      count(3, level + 1, (*shrink_)[level].flops(voxels(level + 1)));
      count(3, level, (*grow_)[up].flops(voxels(level)));
    }
    return flops;
  }

 private:
  static Grid grid_of(const Tensor& x) { return {x.size(2), x.size(3), x.size(4)}; }
  static Tensor charge(const Tensor& x) { return x.sum({2, 3, 4}, /*keepdim=*/true); }

  void expect_densities(const Batch& batch) const {
    const std::vector<std::int64_t> shape{1, any_size, any_size, any_size};
    expect_inputs(type, batch, {{"density", shape}, {"target", shape}});
    if (options_.can_run(grid_of(batch[0]))) return;
    throw InputError(fmt::format("{}: expected a grid with {}, saw [{}]", type, options_.smallest_grid(),
                                 fmt::join(grid_of(batch[0]), ", ")));
  }

  [[nodiscard]] Tensor predict(const Tensor& density) const {
    Tensor x = stem_->forward(density);
    std::vector<Tensor> kept;
    for (std::size_t level = 0; level < encode_->size(); ++level) {
      kept.push_back((*encode_)[level].forward(x));
      x = ops::conv_norm_act(kept.back(), (*shrink_)[level].weights(), 2);
    }
    x = middle_->forward(x);
    for (std::size_t up = 0; up < grow_->size(); ++up) {
      std::vector<Tensor> joined{ops::upsample_conv_norm_act(x, grid_of(kept.back()), (*grow_)[up].weights())};
      joined = ops::join(joined[0], kept.back());
      kept.pop_back();
      x = (*decode_)[up].forward(joined);
    }
    x = ops::pointwise_conv(x, *head_);
    const Tensor shares = x / (charge(x) + 1e-8);
    return shares * charge(density);
  }

  Options options_;
  std::shared_ptr<Residual> stem_;
  std::shared_ptr<List<Stage>> encode_, decode_;
  std::shared_ptr<List<ConvNormAct>> shrink_, grow_;
  std::shared_ptr<Stage> middle_;
  std::shared_ptr<Conv> head_;
};

}  // namespace headroom::models::resunet

namespace headroom {
using models::resunet::ResUNet;
}
