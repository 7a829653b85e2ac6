// Instance norm, a residual and PReLU over a convolution's output. A bias before the norm changes nothing, so the
// convolution leaves it out, and its gradient is exactly zero.
#pragma once

#include <headroom/ops/tuned/resunet/filter.hpp>

namespace headroom::ops::volume {

/// A convolution's output, and what its norm needs.
struct Convolved {
  Tensor values{}, moments{};

  static Convolved of(const Filter& filter, const Joined& x) {
    const Tensor moments =
        at::zeros({x.first.data.size(0), padded(filter.outputs()), 2}, x.first.options().dtype(at::kDouble));
    return {filter.apply(x, {}, moments), moments};
  }
};

/// prelu(instance_norm(convolved) + skip). It holds none of them.
class NormAct {
 public:
  NormAct(const Convolved& convolved, const Tensor& slope, const Tensor& skip = {})
      : slope_(slope.to(at::kFloat)),
        sums_options_(convolved.moments.options()),
        problem_{.items = convolved.values.size(0),
                 .voxels = c10::multiply_integers(convolved.values.sizes().slice(1, 3)),
                 .channels = channels_of(convolved.values),
                 .type = kernel_type(convolved.values),
                 .input = address(convolved.values),
                 .skip = address(skip),
                 .moments = address<double>(convolved.moments),
                 .slope = address<float>(slope_)} {}

  /// Fills and returns `output`, which may be the convolution's own.
  [[nodiscard]] Tensor into(Tensor output) const {
    kernels::resunet::norm_act(here(), problem_, address(output));
    return output;
  }

  struct Sums {
    Tensor by_kind;

    [[nodiscard]] Tensor slope_gradient() const { return by_kind[2].sum().view({1}); }
    [[nodiscard]] Tensor skip_bias_gradient(std::int64_t channels) const {
      return by_kind[0].narrow(1, 0, channels).sum(0);
    }
  };

  /// Fills the gradients of the convolution's output and, if it is defined, of the skip. They may overwrite any input.
  [[nodiscard]] Sums backward(const Tensor& dy, const Tensor& d_convolved, const Tensor& d_skip = {}) const {
    Sums sums{at::zeros({3, problem_.items, problem_.channels}, sums_options_)};
    kernels::resunet::norm_act_backward(
        here(), problem_, {address(dy), address(d_convolved), address(d_skip), address<double>(sums.by_kind)});
    return sums;
  }

 private:
  Tensor slope_;
  at::TensorOptions sums_options_;
  kernels::resunet::NormAct problem_;
};

}  // namespace headroom::ops::volume
