// An LSTM layer's recurrence on any card, in one launch whose blocks all run at once. A thread carries one unit of one
// item through all the steps.
#pragma once

#include <headroom/kernels/tft/lstm_cell.cuh>
#include <headroom/kernels/tft/recurrent_product.cuh>

namespace headroom::kernels::tft {

inline constexpr int max_teams = 4;

/// A thread's unit, and its item among those that its team has taken. One past the batch reads the last item.
struct Seat {
  __device__ Seat(const LstmShape& shape, Index first)
      : items(min(shape.items - first, Index{team_items})),
        live(threadIdx.x % team_threads / lstm_units < items),
        item(first + min(threadIdx.x % team_threads / lstm_units, items - 1)),
        state(item * shape.width + unit()),
        sequence(item * shape.steps * shape.width + unit()),
        gates(item * shape.steps * 4 * shape.width + unit()) {}

  static __device__ int unit() { return blockIdx.x * lstm_units + threadIdx.x % lstm_units; }
  static __device__ Index first_item() {
    return (Index{threadIdx.x / team_threads} * gridDim.y + blockIdx.y) * team_items;
  }
  static __device__ Index item_stride() { return Index{gridDim.y} * (blockDim.x / team_threads) * team_items; }

  int items;
  bool live;
  Index item, state, sequence, gates;  // the last three index arrays of those kinds, at the first step
};

template <class T>
__device__ __forceinline__ Pack<T, 4> read_gates(const T* gates, int width) {
  return {gates[0], gates[width], gates[2 * width], gates[3 * width]};
}

template <class T, bool Tensor>
__global__ void __launch_bounds__(max_teams* team_threads, 1) lstm_kernel(const Lstm layer, const LstmForward io) {
  extern __shared__ float4 shared[];
  const int width = layer.shape.width, steps = layer.shape.steps;
  RecurrentProduct<T, Tensor, 4> product(shared, width);
  product.fill([&](int gate, int row, int k) {
    return static_cast<const T*>(layer.weight)[(gate * width + blockIdx.x * lstm_units + row) * width + k];
  });
  GateValues bias;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    bias[i] = io.input_bias[i * width + Seat::unit()] + io.state_bias[i * width + Seat::unit()];
  T *const before = static_cast<T*>(io.before), *const after = static_cast<T*>(io.after);

  for (Index first = Seat::first_item(); first < layer.shape.items; first += Seat::item_stride()) {
    const Seat seat(layer.shape, first);
    T* gates = static_cast<T*>(layer.gates) + seat.gates;
    const T* inputs = before + first * steps * width;
    float hidden = io.first_hidden[seat.state], cell = io.first_cell[seat.state];
    publish(before + seat.sequence, hidden, seat.live);
    Index at = seat.sequence;
    for (int step = 0; step < steps; ++step, at += width, inputs += width, gates += 4 * width) {
      const Pack<T, 4> projected = read_gates(gates, width);
      if (step + steps_ahead < steps) {
        prefetch_gates(gates + steps_ahead * 4 * width, width);
        prefetch(before + at + steps_ahead * width);
      }
      GateValues sums = product(inputs, Index{steps} * width, seat.items);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] += static_cast<float>(projected[i]) + bias[i];
      const float old_cell = cell;
      const CellStep<Tensor> next(sums, old_cell);
      cell = next.cell;
      hidden = next.hidden();
      publish(before + at + width, hidden, seat.live && step + 1 < steps);
      if (!seat.live) continue;
      after[at] = hidden;
      if (layer.cells == nullptr) continue;
      layer.cells[at] = old_cell;
#pragma unroll
      for (int i = 0; i < 4; ++i) gates[i * width] = sums[i];
    }
    if (!seat.live) continue;
    io.last_hidden[seat.state] = hidden;
    io.last_cell[seat.state] = cell;
  }
}

template <class T, bool Tensor>
__global__ void __launch_bounds__(max_teams* team_threads, 1)
    lstm_backward_kernel(const Lstm layer, const LstmGradients d) {
  extern __shared__ float4 shared[];
  const int width = layer.shape.width, steps = layer.shape.steps;
  RecurrentProduct<T, Tensor, 1> product(shared, 4 * width);
  product.fill([&](int /*tile*/, int row, int k) {
    return static_cast<const T*>(layer.weight)[k * width + blockIdx.x * lstm_units + row];
  });
  const T *const gates = static_cast<const T*>(layer.gates), *const of_after = static_cast<const T*>(d.after);
  T* const of_gates = static_cast<T*>(d.gates);
  GateValues bias_sum{};

  for (Index first = Seat::first_item(); first < layer.shape.items; first += Seat::item_stride()) {
    const Seat seat(layer.shape, first);
    const Index last = steps - 1;
    Index at = seat.sequence + last * width, gates_at = seat.gates + last * 4 * width;
    const auto through = [&](int step) {  // the gradient of the state before that step
      return product(of_gates + (first * steps + step) * 4 * width, Index{steps} * 4 * width, seat.items)[0];
    };
    float of_hidden = d.last_hidden[seat.state], of_cell = d.last_cell[seat.state], old_cell;
    Pack<T, 4> sums;
    T output_read;
    const auto read = [&] {
      sums = read_gates(gates + gates_at, width);
      old_cell = layer.cells[at];
      output_read = of_after[at];
    };
    read();
    for (int step = steps - 1; step >= 0; --step) {
      const CellSlopes slopes(CellStep<Tensor>(convert<float>(sums), old_cell), old_cell);
      const float of_output = output_read;
      T* const published = of_gates + gates_at;
      if (step >= steps_ahead) {
        prefetch_gates(gates + gates_at - steps_ahead * 4 * width, width);
        prefetch_gates(published - steps_ahead * 4 * width, width);
        prefetch(layer.cells + at - steps_ahead * width);
        prefetch(of_after + at - steps_ahead * width);
      }
      at -= width;
      gates_at -= 4 * width;
      if (step > 0) read();
      if (step < last) of_hidden = through(step + 1);
      const GateValues gradient = slopes.backward(of_hidden + of_output, of_cell);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        publish(published + i * width, gradient[i], seat.live);
        bias_sum[i] += seat.live ? gradient[i] : 0;
      }
    }
    of_hidden = through(0);
    if (!seat.live) continue;
    d.first_hidden[seat.state] = of_hidden;
    d.first_cell[seat.state] = of_cell;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float sum = warp_sum<32, lstm_units>(bias_sum[i]);
    if (threadIdx.x % 32 >= lstm_units) continue;
    atomicAdd(d.input_bias_sum + i * width + Seat::unit(), sum);
    atomicAdd(d.state_bias_sum + i * width + Seat::unit(), sum);
  }
}

/// A kernel, with as many blocks as can run at once, since they wait for each other. There may be none.
template <class Io>
class ResidentKernel {
 public:
  template <class SharedBytes>
  ResidentKernel(void (*kernel)(Lstm, Io), const Launch& on, const LstmShape& shape, SharedBytes shared_bytes)
      : kernel_(kernel), stream_(on.stream) {
    const int slices = shape.width / lstm_units, limit = most_shared_bytes(on.hopper);
    const Index wanted = ceil_div(shape.items, team_items);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit), "reserving shared memory");
    Index most = 0;  // teams for each slice of the units
    for (int teams = 1; teams <= max_teams && most < wanted && shared_bytes(teams) <= limit; ++teams) {
      const int resident = resident_blocks(kernel, on, teams * team_threads, shared_bytes(teams));
      const Index groups = std::min<Index>(resident / slices, ceil_div(wanted, teams));
      if (groups * teams <= most) continue;
      most = groups * teams;
      blocks_ = {dim3(slices, groups), dim3(teams * team_threads), shared_bytes(teams)};
    }
  }

  [[nodiscard]] bool fits() const { return blocks_.shared_bytes > 0; }

  /// `exchanged` is where the blocks pass each other their results.
  void launch(Lstm layer, Io io, void* exchanged, std::size_t bytes) const {
    check(cudaMemsetAsync(exchanged, unwritten & 0xff, bytes, stream_), "preparing an LSTM");
    void* arguments[] = {&layer, &io};
    check(cudaLaunchCooperativeKernel(kernel_, blocks_.grid, blocks_.threads, arguments, blocks_.shared_bytes, stream_),
          "launching an LSTM");
  }

 private:
  void (*kernel_)(Lstm, Io);
  cudaStream_t stream_;
  Blocks blocks_{};
};

template <class T, bool Tensor>
ResidentKernel<LstmForward> forward_kernel(const Launch& on, const LstmShape& shape) {
  return {lstm_kernel<T, Tensor>, on, shape,
          [&](int teams) { return RecurrentProduct<T, Tensor, 4>::shared_bytes(shape.width, teams); }};
}

template <class T, bool Tensor>
ResidentKernel<LstmGradients> backward_kernel(const Launch& on, const LstmShape& shape) {
  return {lstm_backward_kernel<T, Tensor>, on, shape,
          [&](int teams) { return RecurrentProduct<T, Tensor, 1>::shared_bytes(4 * shape.width, teams); }};
}

}  // namespace headroom::kernels::tft
