// One unit of an LSTM for one step, forward and backward.
#pragma once

#include <headroom/kernels/tft/elements.cuh>

namespace headroom::kernels::tft {

/// How many steps early the kernels fetch what a step will read into the L2 cache.
inline constexpr int steps_ahead = 4;

/// Of the input, forget, update and output gates.
using GateValues = Pack<float, 4>;

/// `Tensor` says that the products were rounded, which hides the error of a tanh made from a sigmoid.
template <bool Tensor>
struct CellStep {
  __device__ CellStep(const GateValues& sums, float old_cell)
      : input(sigmoid(sums[0])),
        forget(sigmoid(sums[1])),
        update(squash(sums[2])),
        output(sigmoid(sums[3])),
        cell(forget * old_cell + input * update),
        squashed(squash(cell)) {}

  __device__ float hidden() const { return output * squashed; }

  static __device__ float squash(float x) { return Tensor ? 2 * sigmoid(2 * x) - 1 : tanhf(x); }

  float input, forget, update, output, cell, squashed;
};

/// A step's derivatives. They need no gradient, so they are ready before it arrives.
class CellSlopes {
 public:
  CellSlopes() = default;
  template <bool Tensor>
  __device__ CellSlopes(const CellStep<Tensor>& step, float old_cell)
      : of_cell_(step.output * (1 - step.squashed * step.squashed)),
        forget_(step.forget),
        of_gates_{step.update * step.input * (1 - step.input), old_cell * step.forget * (1 - step.forget),
                  step.input * (1 - step.update * step.update), step.squashed * step.output * (1 - step.output)} {
    // The compiler would move all this to where it is used, behind the wait.
    asm volatile("" : "+f"(of_cell_), "+f"(of_gates_[0]), "+f"(of_gates_[1]), "+f"(of_gates_[2]), "+f"(of_gates_[3]));
  }

  /// Returns the gradient of the gates' sums, and takes the cell's back one step.
  __device__ GateValues backward(float of_hidden, float& of_cell) const {
    const float whole = of_cell + of_hidden * of_cell_;
    of_cell = whole * forget_;
    return {whole * of_gates_[0], whole * of_gates_[1], whole * of_gates_[2], of_hidden * of_gates_[3]};
  }

 private:
  float of_cell_, forget_;
  GateValues of_gates_;
};

/// A unit's four gates lie apart, and four neighbouring threads fetch one each.
template <class T>
__device__ __forceinline__ void prefetch_gates(const T* gates, int width) {
  prefetch(gates + threadIdx.x % 4 * width);
}

}  // namespace headroom::kernels::tft
