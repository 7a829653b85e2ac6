// ViT's kernels, on raw pointers. Matrices are dense, with a row for each token and a multiple of 8 columns.
#pragma once

#include <headroom/kernels/launch.hpp>

namespace headroom::kernels::vit {

/// A block works on this many rows. It is also what the rows of a transposed FP8 matrix are padded to.
inline constexpr int strip_rows = 32;
inline constexpr int widest_norm = 2048;

struct Shape {
  Index rows;
  int columns;
};

struct Types {
  Type product;  // of the factors and results of products
  Type stream;   // of the residual stream and the parameters: the same, or float32
  bool fp8;      // over bfloat16
};

/// Where a kernel leaves a factor of a product. What is null is not written.
struct Factor {
  void* plain = nullptr;
  // In FP8, divided by `scale`: E5M2 for a gradient, else E4M3. Its products read both factors along their depth.
  std::uint8_t *by_rows = nullptr, *by_columns = nullptr;
  const float* scale = nullptr;
  float* maximum = nullptr;  // is raised to the largest magnitude
};

/// Of what a kernel makes. The sums of its columns, a bias's gradient, are added to `sums` unless that is null.
struct Gradient {
  Factor factor{};
  float* sums = nullptr;
};

struct Norm {
  const void *x, *weight, *bias;
  float* moments;  // [rows, 2]: the mean and the inverse deviation
  Factor y;
};

struct NormGradients {
  const void *of_y, *of_skip;  // the second may be null
  void* of_x;
  Gradient of_x_again;
  float *of_weight, *of_bias;  // added to, if `of_x_again.sums` is
};

void norm(const Launch& on, Types types, Shape shape, const Norm& norm, float epsilon);
/// Also makes `norm.y` again.
void norm_backward(const Launch& on, Types types, Shape shape, const Norm& norm, const NormGradients& gradients);

void gelu(const Launch& on, Types types, Shape shape, const void* x, const Factor& y);
/// Also makes `y` again. That may overwrite `x`, and `of_x` may overwrite `of_y`.
void gelu_backward(const Launch& on, Types types, Shape shape, const void* x, const Factor& y, const void* of_y,
                   const Gradient& of_x);

/// Of 16-bit factors: left [rows, depth] and a weight.
struct WideProduct {
  Type type;
  Shape shape;  // of the result
  int depth;
  const void *left, *weight;
};

/// Whether the two kernels below apply, and have enough tiles to be worth it.
bool fuses_gelu(const Launch& on, Types types, Shape shape);
/// `hidden`, which may be null, is a linear layer's result, and `y` its GELU. weight: [columns, depth].
void linear_gelu(const Launch& on, const WideProduct& product, const void* bias, void* hidden, const Factor& y);
/// `gelu_backward`, with the product as `of_y`. weight: [depth, columns].
void linear_gelu_backward(const Launch& on, const WideProduct& product, const void* hidden, const Factor& y,
                          const Gradient& of_hidden);

void cast(const Launch& on, Shape shape, const void* bf16, const Factor& fp8);
void cast_gradient(const Launch& on, Types types, Shape shape, const void* from, const Gradient& to);

struct Attention {
  Index items;
  int tokens, heads, head_dim;
  const void* qkv;  // [items, tokens, 3, heads, head_dim]
  void* y;          // [items, tokens, heads, head_dim]
  float* log_sums;  // [items, heads, tokens]: of the softmax, to base 2
};

/// Whether the two kernels below take heads of this size.
bool holds_head(const Launch& on, Type type, Index tokens, Index head_dim);
void attend(const Launch& on, Type type, const Attention& attention);
/// Adds the sums of `of_qkv`'s columns to `sums`, unless that is null.
void attend_backward(const Launch& on, Type type, const Attention& attention, const void* of_y, void* of_qkv,
                     float* sums);

}  // namespace headroom::kernels::vit
