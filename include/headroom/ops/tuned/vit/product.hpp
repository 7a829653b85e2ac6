// A matrix product by cuBLASLt itself. LibTorch's cannot add both a bias and a matrix, or add one without copying it.
#pragma once

#include <headroom/ops/tuned/support.hpp>

#include <cublasLt.h>

namespace headroom::ops::fused_vit {

/// left [m, k] times the transpose of right [n, k]. Either may be a transposed view, except in FP8.
struct Product {
  Tensor left{}, right{};
  Tensor left_scale{}, right_scale{};  // for FP8
  bool short_sum = false;              // FP8 may keep the whole sum in the tensor cores' narrow accumulator
  Tensor bias{}, addend{};             // optional; [n] and dense [m, n], in the result's type
};

inline void check_blas(cublasStatus_t status) {
  TORCH_CHECK(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt: ", cublasLtGetStatusName(status));
}

inline cudaDataType blas_type(c10::ScalarType type) {
  if (type == at::kFloat8_e4m3fn) return CUDA_R_8F_E4M3;
  if (type == at::kFloat8_e5m2) return CUDA_R_8F_E5M2;
  return type == at::kFloat ? CUDA_R_32F : type == at::kBFloat16 ? CUDA_R_16BF : CUDA_R_16F;
}

/// cuBLAS is column-major, so it sees a row-major matrix as its transpose.
struct BlasMatrix {
  bool row_major;
  cublasLtMatrixLayoutOpaque_t layout{};

  explicit BlasMatrix(const Tensor& x) : row_major(x.stride(1) == 1) {
    const int inner = row_major ? 1 : 0;
    check_blas(cublasLtMatrixLayoutInit(&layout, blas_type(x.scalar_type()), x.size(inner), x.size(1 - inner),
                                        x.stride(1 - inner)));
  }
};

inline void multiply_into(const Tensor& result, const Product& product) {
  constexpr std::size_t workspace_bytes = 32 << 20;  // as cuBLAS's manual advises for Hopper
  const Tensor &left = product.left, &right = product.right;
  const Tensor workspace = at::empty({workspace_bytes}, left.options().dtype(at::kByte));
  BlasMatrix a(right), b(left), c(result);

  cublasLtMatmulDescOpaque_t operation{};
  const bool tf32 = left.scalar_type() == at::kFloat && allows_tf32(at::Float32Op::MATMUL);
  check_blas(cublasLtMatmulDescInit(&operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&]<class T>(cublasLtMatmulDescAttributes_t attribute, const T& value) {
    check_blas(cublasLtMatmulDescSetAttribute(&operation, attribute, static_cast<const void*>(&value), sizeof(T)));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, a.row_major ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, b.row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
  if (product.bias.defined()) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, address(product.bias));
  }
  if (product.left_scale.defined()) {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, address(product.right_scale));
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, address(product.left_scale));
    set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, static_cast<std::int8_t>(product.short_sum));
  }

  cublasLtMatmulPreferenceOpaque_t preference{};
  check_blas(cublasLtMatmulPreferenceInit(&preference));
  check_blas(cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                  &workspace_bytes, sizeof(workspace_bytes)));
  cublasLtHandle_t handle = at::cuda::getCurrentCUDABlasLtHandle();
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(handle, &operation, &a.layout, &b.layout, &c.layout, &c.layout, &preference,
                                            1, &best, &found));
  TORCH_CHECK(found > 0, "cuBLASLt has no product of ", left.scalar_type(), left.sizes(), " and ", right.sizes());

  const float one = 1, keep = product.addend.defined() ? 1 : 0;
  check_blas(cublasLtMatmul(handle, &operation, &one, address(right), &a.layout, address(left), &b.layout, &keep,
                            address(product.addend.defined() ? product.addend : result), &c.layout, address(result),
                            &c.layout, &best.algo, address(workspace), workspace_bytes, here().stream));
}

inline Tensor multiply(const Product& product, c10::ScalarType type) {
  Tensor result = at::empty({product.left.size(0), product.right.size(0)}, product.left.options().dtype(type));
  multiply_into(result, product);
  return result;
}

/// For a small result of a long sum, without a bias or an addend. Where it is a little more than Hopper's
/// multiprocessors hold at once, cuBLAS runs two rounds with many of them idle. So the excess is made on its own, for
/// which cuBLAS splits the sum.
inline Tensor multiply_deep(const Product& product, c10::ScalarType type) {
  constexpr std::int64_t tile_length = 320, tile_width = 128, cluster_width = 4 * tile_width;  // its largest tile
  const std::array sizes{product.left.size(0), product.right.size(0)};
  const int side = sizes[0] > sizes[1] ? 0 : 1;
  const std::int64_t held = here().multiprocessors / kernels::ceil_div(sizes[1 - side], tile_length) * tile_width /
                            cluster_width * cluster_width;
  const bool cuts = hopper() && product.left.element_size() == 2 && held < sizes[side] && 3 * sizes[side] <= 4 * held;
  if (!cuts) return multiply(product, type);
  Tensor result = at::empty(sizes, product.left.options().dtype(type));
  for (const auto& [begin, end] : {std::pair{std::int64_t{0}, held}, std::pair{held, sizes[side]}}) {
    Product part = product;
    Tensor& factor = side == 0 ? part.left : part.right;
    factor = factor.slice(0, begin, end);
    multiply_into(result.slice(side, begin, end), part);
  }
  return result;
}

}  // namespace headroom::ops::fused_vit
