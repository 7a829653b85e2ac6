#include <headroom/kernels/vit/attention.cuh>
#include <headroom/kernels/vit/attention_backward.cuh>
#include <headroom/kernels/vit/gelu_product.cuh>
#include <headroom/kernels/vit/norm.cuh>
#include <headroom/kernels/vit/pointwise.cuh>

namespace headroom::kernels::vit {
namespace {

/// Calls visit<Product, Stream, Fp8>().
void with_types(Types types, auto visit) {
  if (types.fp8) return visit.template operator()<Bf16, Bf16, true>();
  if (types.stream == Type::bf16) return visit.template operator()<Bf16, Bf16, false>();
  with_type(types.product, [&]<class T>() { visit.template operator()<T, float, false>(); });
}

/// Calls visit<Type, HeadDim>().
void with_head(Type type, Index head_dim, auto visit) {
  with_16_bits(type, [&]<class T>() {
    head_dim == 64 ? visit.template operator()<T, 64>() : visit.template operator()<T, 80>();
  });
}

/// For a kernel that writes the factors `first` and `second`.
Blocks strips(Shape shape, int most_threads, const Factor& first, const Factor& second = {}) {
  const int across = ceil_div(shape.columns / 8, most_threads);
  const int threads = round_up(ceil_div(shape.columns / 8, across), 32);
  const int stashes = second.by_columns != nullptr ? 2 : first.by_columns != nullptr ? 1 : 0;
  return {dim3(ceil_div(shape.rows, strip_rows), across), dim3(threads), stashes * stash_words(threads) * 4};
}

/// For the copy engine: a matrix of 16-bit elements, read in boxes of `box_rows` by `wide::depth`.
CUtensorMap boxes_of(const void* matrix, Shape shape, unsigned box_rows) {
  static const auto encode = [] {  // through the runtime, so that nothing links the driver
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, nullptr),
          "finding the driver's tensor maps");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  const cuuint64_t sizes[]{cuuint64_t(shape.columns), cuuint64_t(shape.rows)}, pitch = 2 * sizes[0];
  const cuuint32_t box[]{wide::depth, box_rows}, steps[]{1, 1};
  CUtensorMap map;
  const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, const_cast<void*>(matrix), sizes, &pitch, box,
                                 steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(static_cast<cudaError_t>(status), "describing a matrix to the copy engine");
  return map;
}

Index tile_pairs(Shape shape) { return ceil_div(shape.rows, 2 * wide::rows) * ceil_div(shape.columns, wide::columns); }

/// `weight` is the shape of the product's.
template <class... Parameters>
void launch_wide(void (*kernel)(wide::Problem, Parameters...), const Launch& on, const WideProduct& product,
                 Shape weight, const auto&... arguments) {
  const wide::Problem problem{boxes_of(product.left, {product.shape.rows, product.depth}, wide::rows),
                              boxes_of(product.weight, weight, wide::depth), product.shape,
                              ceil_div(product.depth, wide::depth)};
  const auto pairs = static_cast<unsigned>(std::min<Index>(tile_pairs(product.shape), on.multiprocessors / 2));
  launch(kernel, on, {dim3(2 * pairs), dim3(wide::threads), sizeof(wide::Memory)}, problem, arguments...);
}

}  // namespace

void norm(const Launch& on, Types types, Shape shape, const Norm& norm, float epsilon) {
  with_types(types, [&]<class T, class S, bool Fp8>() {
    launch(normalize<T, S, Fp8>, on, strips(shape, norm_threads, norm.y), shape, norm, epsilon);
  });
}

void norm_backward(const Launch& on, Types types, Shape shape, const Norm& norm, const NormGradients& gradients) {
  const Blocks blocks = strips(shape, norm_threads, gradients.of_x_again.factor, norm.y);
  with_types(types, [&]<class T, class S, bool Fp8>() {
    launch(normalize_backward<T, S, Fp8>, on, blocks, shape, norm, gradients);
  });
}

void gelu(const Launch& on, Types types, Shape shape, const void* x, const Factor& y) {
  with_types(types, [&]<class T, class, bool Fp8>() {
    launch(apply_gelu<T, Fp8>, on, strips(shape, pointwise_threads, y), shape, x, y);
  });
}

void gelu_backward(const Launch& on, Types types, Shape shape, const void* x, const Factor& y, const void* of_y,
                   const Gradient& of_x) {
  with_types(types, [&]<class T, class, bool Fp8>() {
    launch(apply_gelu_backward<T, Fp8>, on, strips(shape, pointwise_threads, of_x.factor, y), shape, x, y, of_y, of_x);
  });
}

bool fuses_gelu(const Launch& on, Types types, Shape shape) {
  return on.hopper && !types.fp8 && types.product != Type::f32 && 4 * tile_pairs(shape) >= on.multiprocessors &&
         shape.rows < 1 << 30;
}

void linear_gelu(const Launch& on, const WideProduct& product, const void* bias, void* hidden, const Factor& y) {
  with_16_bits(product.type, [&]<class T>() {
    launch_wide(wide::product_with_gelu<T>, on, product, {product.shape.columns, product.depth}, bias, hidden, y);
  });
}

void linear_gelu_backward(const Launch& on, const WideProduct& product, const void* hidden, const Factor& y,
                          const Gradient& of_hidden) {
  with_16_bits(product.type, [&]<class T>() {
    launch_wide(wide::product_with_gelu_backward<T>, on, product, {product.depth, product.shape.columns}, hidden, y,
                of_hidden);
  });
}

void cast(const Launch& on, Shape shape, const void* bf16, const Factor& fp8) {
  launch(cast_values<Bf16>, on, strips(shape, pointwise_threads, fp8), shape, bf16, fp8);
}

void cast_gradient(const Launch& on, Types types, Shape shape, const void* from, const Gradient& to) {
  with_types(types, [&]<class T, class, bool Fp8>() {
    launch(cast_and_sum<T, Fp8>, on, strips(shape, pointwise_threads, to.factor), shape, from, to);
  });
}

bool holds_head(const Launch& on, Type type, Index tokens, Index head_dim) {
  if (!on.hopper || type == Type::f32 || (head_dim != 64 && head_dim != 80) || tokens > backward_threads) return false;
  int bytes = 0;
  with_head(type, head_dim, [&]<class T, int D>() { bytes = HeadGradients<T, D>::shared_bytes(tokens); });
  return bytes <= most_shared_bytes(on.hopper);
}

void attend(const Launch& on, Type type, const Attention& attention) {
  with_head(type, attention.head_dim, [&]<class T, int D>() {
    const Blocks blocks{dim3(attention.items * attention.heads), dim3(attention_threads),
                        2 * HeadMatrix<T, D>::bytes(attention.tokens)};
    launch(attend_head<T, D>, on, blocks, attention);
  });
}

void attend_backward(const Launch& on, Type type, const Attention& attention, const void* of_y, void* of_qkv,
                     float* sums) {
  with_head(type, attention.head_dim, [&]<class T, int D>() {
    const Blocks blocks{dim3(attention.items * attention.heads), dim3(backward_threads),
                        HeadGradients<T, D>::shared_bytes(attention.tokens)};
    launch(attend_head_backward<T, D>, on, blocks, attention, of_y, of_qkv, sums);
  });
}

}  // namespace headroom::kernels::vit
