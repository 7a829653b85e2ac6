// The ResUNet kernels, op by op, against PyTorch's ops in float64. On small whole numbers a convolution is exact, so
// one wrong voxel on a border shows.
#include <headroom/ops/residual_block.hpp>

#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/cuda.h>

#include <random>

#undef CHECK
#include <doctest/doctest.h>

namespace {
using namespace headroom;
using at::Tensor;
using Tensors = std::vector<Tensor>;
using Op = std::function<Tensor(const Tensors&)>;
using Shape = std::vector<std::int64_t>;

constexpr std::int64_t fewest_floats = 8;  // with fewer output channels, float32 runs in stock form
const bool no_card = !torch::cuda::is_available();
const at::TensorOptions floats = at::device(at::kCUDA).dtype(at::kFloat);

Tensor whole(at::IntArrayRef shape, std::int64_t limit = 2) { return at::randint(-limit, limit + 1, shape, floats); }
Tensor filter(std::int64_t outputs, std::int64_t inputs, std::int64_t k) {
  return whole({outputs, inputs, k, k, k}, 1);
}
/// Weights that sum to zero would put whole numbers right on their mean, which is PReLU's kink.
Tensor normed_filter(std::int64_t outputs, std::int64_t inputs, std::int64_t k) {
  return filter(outputs, inputs, k) + 0x1p-6;
}
Tensor slope(double value) { return at::full({1}, value, floats); }

/// The output, then the gradient of each input. `dy` is drawn if it is undefined.
Tensors run(const Op& op, Tensors inputs, Tensor& dy, c10::ScalarType type, bool hopper = true) {
  const ops::KernelScope kernels(type == at::kDouble ? Kernels::stock : Kernels::tuned, hopper);
  const Tf32Scope tf32(AllowTf32::cudnn);
  for (Tensor& input : inputs) input = input.detach().to(type).requires_grad_();
  const Tensor y = op(inputs);
  if (!dy.defined()) dy = whole(y.sizes());
  Tensors results = torch::autograd::grad({y}, inputs, {dy.to(type)});
  results.insert(results.begin(), y.detach());
  CHECK(kernels.stock_ops().empty());
  return results;
}

double size_of(const Tensor& x) { return at::linalg_vector_norm(x.to(at::kDouble)).item<double>(); }

/// A gradient that is truly zero, as of a bias before a norm, must be so.
void check_close(const Tensors& found, const Tensors& exact, double tolerance) {
  for (std::size_t i = 0; i < exact.size(); ++i) {
    CAPTURE(i);
    // A slope's gradient is one sum that may cancel, so its terms give the scale.
    const double scale = exact[i].numel() == 1 ? size_of(exact[i]) + size_of(exact[0]) : size_of(exact[i]);
    CHECK(size_of(found[i] - exact[i]) <= tolerance * scale + 1e-7);
  }
}

class Draw {
 public:
  explicit Draw(unsigned seed) : engine_(seed) { at::manual_seed(seed); }

  std::int64_t operator()(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(engine_);
  }
  /// With one long side, on any axis.
  Shape volume(std::int64_t channels, std::int64_t shortest) {
    Shape shape{(*this)(1, 3), channels, (*this)(shortest, 9), (*this)(shortest, 20), (*this)(17, 70)};
    std::shuffle(shape.begin() + 2, shape.end(), engine_);
    return shape;
  }

 private:
  std::mt19937 engine_;
};

Op periodic_conv(std::int64_t stride) {
  return [stride](const Tensors& t) { return ops::periodic_conv(t[0], {t[1], t[2]}, stride); };
}

void check_exact(const Op& op, const Tensors& inputs, std::initializer_list<c10::ScalarType> types) {
  Tensor dy;
  const Tensors exact = run(op, inputs, dy, at::kDouble);
  for (const c10::ScalarType type : types) {
    for (const bool hopper : {true, false}) {
      const Tensors found = run(op, inputs, dy, type, hopper);
      for (std::size_t i = 0; i < exact.size(); ++i) {
        INFO("result ", i, " in ", std::string(c10::toString(type)), hopper ? "" : ", without Hopper's instructions");
        CHECK(at::equal(found[i], exact[i].to(type)));
      }
    }
  }
}

/// t: first convolution, its slope, second convolution, last slope, and then x, or a shortcut and x's parts.
Op residual_block(bool recomputes) {
  return [recomputes](const Tensors& t) {
    const bool projects = t.size() > 7;
    const ops::ResidualLayers layers{
        {{t[0], t[1]}, t[2]}, {{t[3], t[4]}, t[5]}, projects ? ops::Affine{t[6], t[7]} : ops::Affine{}};
    return ops::residual_block(at::TensorList(t).slice(projects ? 8 : 6), layers, recomputes);
  };
}

/// The last slope is near 1, since rounding tips some values over its kink.
Tensors block_weights(std::int64_t inputs, std::int64_t outputs, std::int64_t k) {
  Tensors t{normed_filter(outputs, inputs, k), whole({outputs}), slope(0.25),
            filter(outputs, outputs, k),       whole({outputs}), slope(0.96875)};
  if (inputs != outputs) t.insert(t.end(), {filter(outputs, inputs, 1) / 8, whole({outputs})});
  return t;
}

TEST_CASE("a periodic convolution and its gradients are exact" * doctest::skip(no_card)) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    Draw draw(seed);
    const std::int64_t k = 1 + 2 * (seed % 4), inputs = draw(1, k == 7 ? 20 : 80),
                       outputs = draw(1, seed % 3 ? 140 : 32);
    const Tensors t{whole(draw.volume(inputs, std::max<std::int64_t>(k / 2, 1))), filter(outputs, inputs, k),
                    whole({outputs})};
    check_exact(periodic_conv(1 + seed / 4 % 2), t, {at::kBFloat16, at::kHalf});
    if (k > 1 && outputs >= fewest_floats) check_exact(periodic_conv(1 + seed / 4 % 2), t, {at::kFloat});
  }
}

TEST_CASE("so they are where a block has many tiles, of each height" * doctest::skip(no_card)) {
  at::manual_seed(0);
  for (const std::int64_t k : {3, 5}) {
    for (const Shape& shape :
         {Shape{1, 8, 33, 96, 64}, Shape{2, 8, 22, 28, 84}, Shape{3, 8, 11, 20, 100}, Shape{2, 8, 22, 24, 72}}) {
      check_exact(periodic_conv(1), {whole(shape), filter(40, 8, k), whole({40})}, {at::kFloat});
    }
  }
}

TEST_CASE("float32 keeps TF32's range and its 11 bits" * doctest::skip(no_card)) {
  at::manual_seed(0);
  const Tensor eleven_bits = whole({1, 8, 5, 6, 7}, 2047), weight = filter(8, 8, 3), bias = at::zeros({8}, floats);
  for (const double scale : {0x1p-90, 0x1p+90}) {
    check_exact(periodic_conv(1), {eleven_bits * scale, weight, bias}, {at::kFloat});
    check_exact(periodic_conv(1), {eleven_bits, weight * scale, bias}, {at::kFloat});
  }
  // One item, 2^26 times larger, costs the other nothing.
  const Tensors mixed{at::cat({eleven_bits, eleven_bits * 0x1p26}), weight, bias};
  Tensor dy;
  CHECK(at::equal(run(periodic_conv(1), mixed, dy, at::kFloat)[0],
                  run(periodic_conv(1), mixed, dy, at::kDouble)[0].to(at::kFloat)));
}

TEST_CASE("a value that is not finite is passed on" * doctest::skip(no_card)) {
  for (const double value : {std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN()}) {
    const Tensor x = at::ones({1, 8, 5, 6, 7}, floats);
    x[0][3][4][5][6] = value;
    const Op op = [](const Tensors& t) { return ops::conv_norm_act(t[0], {{t[1], t[2]}, t[3]}, 1); };
    Tensor dy;
    CHECK(run(op, {x, filter(8, 8, 3), whole({8}), slope(0.25)}, dy, at::kFloat)[0].isnan().all().item<bool>());
  }
}

TEST_CASE("a second derivative is refused" * doctest::skip(no_card)) {
  const ops::KernelScope kernels(Kernels::tuned);
  const Tensor x = whole({1, 8, 5, 6, 7}).to(at::kBFloat16).requires_grad_();
  const Tensor sum = ops::periodic_conv(x, {filter(8, 8, 3).to(at::kBFloat16)}, 1).sum();
  CHECK_THROWS_WITH(sum.backward({}, std::nullopt, /*create_graph=*/true), doctest::Contains("no second derivative"));
}

TEST_CASE("norm, PReLU and upsampling" * doctest::skip(no_card)) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    Draw draw(seed);
    const std::int64_t inputs = draw(1, 40), outputs = seed == 0 ? 2100 : std::max(draw(2, 70), fewest_floats);
    const Shape shape = draw.volume(inputs, 1);
    const Shape fine{2 * shape[2] - draw(0, 1), 2 * shape[3] - draw(0, 1), 2 * shape[4] - draw(0, 1)};
    const Op op = [&](const Tensors& t) {
      const ops::ConvAct layer{{t[1], t[2]}, t[3]};
      return seed % 3 == 2 ? ops::upsample_conv_norm_act(t[0], fine, layer)
                           : ops::conv_norm_act(t[0], layer, 1 + seed % 3);
    };
    const Tensors t{whole(shape) + 1, normed_filter(outputs, inputs, 3), whole({outputs}),
                    slope(seed % 2 ? 0.25 : -1.5)};
    Tensor dy;
    const Tensors exact = run(op, t, dy, at::kDouble), found = run(op, t, dy, at::kFloat, seed < 6);
    CHECK((found[0] - exact[0]).abs().max().item<double>() <= 1e-4);
    check_close(found, exact, 2e-3);
  }
}

TEST_CASE("residual blocks" * doctest::skip(no_card)) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    Draw draw(seed);
    const std::int64_t outputs = draw(2, 48), k = 3 + 2 * (seed % 2), parts = seed % 3;
    Shape shape = draw.volume(parts == 1 ? 1 : outputs, 2);
    Tensors x{whole(shape)};
    shape[1] = draw(1, 40);
    if (parts == 2) x.push_back(whole(shape) * 4);
    Tensors t = block_weights(x[0].size(1) + (parts == 2 ? shape[1] : 0), outputs, k);
    t.insert(t.end(), x.begin(), x.end());
    Tensor dy;
    const Tensors exact = run(residual_block(false), t, dy, at::kDouble);
    check_close(run(residual_block(false), t, dy, at::kBFloat16, seed < 6), exact, 6e-2);
    if (outputs < fewest_floats) continue;
    for (const bool recomputes : {false, true}) {
      check_close(run(residual_block(recomputes), t, dy, at::kFloat, seed < 6), exact, 3e-3);
    }
  }
}

/// A periodic op on a tiled volume gives the tiled result, and each weight the gradient of all the tiles. The sides
/// are odd, so that an index which has lost a high bit lands on another value.
void check_tiled(const Op& op, const Tensors& inputs, c10::ScalarType type, const Shape& copies, double tolerance) {
  const auto tiled = [&](const Tensor& x) {
    return x.to(type).permute({0, 2, 3, 4, 1}).repeat({1, copies[0], copies[1], copies[2], 1}).permute({0, 4, 1, 2, 3});
  };
  Tensor dy;
  const Tensors small = run(op, inputs, dy, type);
  Tensors large = inputs;
  large.back() = tiled(inputs.back());
  dy = tiled(dy);
  REQUIRE(dy.numel() > std::int64_t{1} << 31);
  large = run(op, std::move(large), dy, type);
  for (std::size_t i = 0; i < small.size(); ++i) {
    CAPTURE(i);
    if (i > 0 && i + 1 < small.size()) {
      const Tensor each = large[i].to(at::kDouble) / c10::multiply_integers(copies);
      CHECK(size_of(each - small[i]) <= tolerance * (size_of(small[i]) + (each.numel() == 1 ? size_of(small[0]) : 0)));
      continue;
    }
    const Tensor layer = small[i].repeat({1, 1, 1, copies[1], copies[2]});
    for (const Tensor& part : large[i].chunk(copies[0], 2)) CHECK(size_of(part - layer) <= tolerance * size_of(layer));
  }
}

TEST_CASE("tensors past 2^31 elements" *
          doctest::skip(no_card || at::cuda::getDeviceProperties(0)->totalGlobalMem < 70e9)) {
  at::manual_seed(0);
  const Op grow = [](const Tensors& t) {
    const Shape fine{2 * t[3].size(2), 2 * t[3].size(3), 2 * t[3].size(4)};
    return ops::upsample_conv_norm_act(t[3], fine, {{t[0], t[1]}, t[2]});
  };
  check_tiled(grow, {normed_filter(64, 64, 3), whole({64}), slope(0.25), whole({1, 64, 7, 9, 11})}, at::kFloat,
              {23, 18, 15}, 1e-3);
  c10::cuda::CUDACachingAllocator::emptyCache();
  Tensors block = block_weights(64, 64, 5);
  block.push_back(whole({1, 64, 15, 9, 11}));
  check_tiled(residual_block(true), block, at::kBFloat16, {22, 36, 30}, 2e-2);
}

}  // namespace
