// An LSTM layer's recurrence on Hopper, in 16 bits and up to 256 wide. A cluster takes 8 items through all the steps.
// Each of its blocks keeps the weights of 32 units in registers, and a thread carries one unit of two items.
#pragma once

#include <headroom/kernels/tensor_core.cuh>
#include <headroom/kernels/tft/cluster_mail.cuh>
#include <headroom/kernels/tft/lstm_cell.cuh>

#include <utility>

namespace headroom::kernels::tft {

inline constexpr int cluster_items = 8, cluster_units = 32, cluster_threads = 128, max_cluster_blocks = 8;

#if __CUDA_ARCH__ >= 900

__device__ __forceinline__ Index first_cluster_item() {
  return (Index{blockIdx.z} * gridDim.y + blockIdx.y) * cluster_items;
}

/// A thread's unit and items. In global memory it reads and writes two units of one item instead, as one word.
/// Items past the batch repeat the last one, and write what it writes.
template <class T>
struct ClusterSeat {
  __device__ explicit ClusterSeat(const LstmShape& shape) {
    const Index first = first_cluster_item();
    const int first_unit = blockIdx.x * cluster_units + threadIdx.x / 32 * 8;
    unit = first_unit + row;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Index item = min(first + 2 * column + i, shape.items - 1);
      live[i] = first + 2 * column + i < shape.items;
      state[i] = item * shape.width + unit;
      cells[i] = item * shape.steps * shape.width + unit;
    }
    start = min(first + row, shape.items - 1) * shape.steps * shape.width / 2;
    pair = first_unit / 2 + column;
  }

  /// The thread's word at the first step of an array [items, steps, parts * width].
  template <class Void>
  __device__ auto* word_in(Void* array, int parts = 1) const {
    return static_cast<std::conditional_t<std::is_const_v<Void>, const unsigned, unsigned>*>(array) + parts * start +
           pair;
  }

  /// Between a word of memory and the thread's two items, either way.
  static __device__ unsigned transposed(unsigned word) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
    return word;
  }
  static __device__ Pack<float, 2> by_item(unsigned word) {
    const unsigned own = transposed(word);
    return convert<float>(reinterpret_cast<const Pack<T, 2>&>(own));
  }

  const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4;
  int unit, pair;
  bool live[2];
  Index state[2], cells[2], start;
};

/// Every block gets the whole hidden state, as a message for each unit, and computes its own units' gates.
template <class T>
__device__ __forceinline__ void cluster_lstm(const Lstm& layer, const LstmForward& io) {
  const int width = layer.shape.width, words = width / 2, steps = layer.shape.steps, blocks = gridDim.x;
  const ClusterSeat<T> seat(layer.shape);

  unsigned weights[2 * max_cluster_blocks][2][4];  // by 16 inputs, then two gates to a tile
#pragma unroll
  for (int gate = 0; gate < 4; ++gate) {
    const unsigned* row = static_cast<const unsigned*>(layer.weight) + (gate * width + seat.unit) * words + seat.column;
#pragma unroll
    for (int i = 0; i < 4 * max_cluster_blocks; ++i)
      weights[i / 2][gate / 2][i % 2 * 2 + gate % 2] = i / 4 < blocks ? row[4 * i] : 0;
  }
  unsigned *gate_words = seat.word_in(layer.gates, 4), *before = seat.word_in(io.before),
           *after = seat.word_in(io.after);
  float* cells[2] = {layer.cells + seat.cells[0], layer.cells + seat.cells[1]};
  GateValues bias;
  unsigned projected[4];
#pragma unroll
  for (int gate = 0; gate < 4; ++gate) {
    bias[gate] = io.input_bias[gate * width + seat.unit] + io.state_bias[gate * width + seat.unit];
    projected[gate] = gate_words[gate * words];
  }
  float hidden[2] = {io.first_hidden[seat.state[0]], io.first_hidden[seat.state[1]]};
  float cell[2] = {io.first_cell[seat.state[0]], io.first_cell[seat.state[1]]};

  const Mail<max_cluster_blocks * cluster_units> mail(width);
  const unsigned inboxes[2] = {mail.inbox_of(min(seat.column, blocks - 1)),
                               mail.inbox_of(min(seat.column + 4, blocks - 1))};
  const int place = kept(seat.unit);
  const auto share = [&](int step) {  // returns the state as a word of memory
    const unsigned own = to_word<T>(hidden[0], hidden[1]);
    Pack<unsigned, 4> items;
#pragma unroll
    for (int i = 0; i < 4; ++i) items[i] = __shfl_sync(all_lanes, own, i, 4);
#pragma unroll
    for (int i = 0; i < 2; ++i) mail.send(step, inboxes[i], place, items, step < steps && seat.column + 4 * i < blocks);
    return seat.transposed(own);
  };
  unsigned state = share(0);

  for (int step = 0; step < steps; ++step, gate_words += 4 * words, before += words, after += words) {
    *before = state;
    float sums[2][2][4] = {};  // two chains of products for each tile
    const unsigned* next = gate_words + (step + 1 < steps ? 4 * words : 0);
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      const Pack<float, 2> input = seat.by_item(projected[gate]);
#pragma unroll
      for (int i = 0; i < 2; ++i) sums[0][gate / 2][gate % 2 * 2 + i] = input[i] + bias[gate];
      projected[gate] = next[gate * words];
    }
    prefetch_gates(gate_words + (step + steps_ahead < steps ? steps_ahead * 4 * words : 0), words);

    const unsigned messages = mail.receive(step) + threadIdx.x % 32 * 16;
    unsigned inputs[max_cluster_blocks][4];
#pragma unroll
    for (int block = 0; block < max_cluster_blocks; ++block)
      load_matrices<true>(inputs[block], messages + block * cluster_units * 16);
#pragma unroll
    for (int i = 0; i < 4 * max_cluster_blocks; ++i) {
      const int half = i / 2 % 2, tile = i % 2;
      multiply_add<T>(sums[half][tile], weights[i / 2][tile], inputs[i / 4][2 * half], inputs[i / 4][2 * half + 1]);
    }

    GateValues gates[2];
    const float old_cell[2] = {cell[0], cell[1]};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
#pragma unroll
      for (int gate = 0; gate < 4; ++gate)
        gates[i][gate] = sums[0][gate / 2][gate % 2 * 2 + i] + sums[1][gate / 2][gate % 2 * 2 + i];
      const CellStep<true> result(gates[i], cell[i]);
      cell[i] = result.cell;
      hidden[i] = result.hidden();
    }
    *after = state = share(step + 1);
    if (layer.cells == nullptr) continue;
#pragma unroll
    for (int gate = 0; gate < 4; ++gate)
      gate_words[gate * words] = seat.transposed(to_word<T>(gates[0][gate], gates[1][gate]));
#pragma unroll
    for (int i = 0; i < 2; ++i) *std::exchange(cells[i], cells[i] + width) = old_cell[i];
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    io.last_hidden[seat.state[i]] = hidden[i];
    io.last_cell[seat.state[i]] = cell[i];
  }
}

/// A block multiplies its own gates' gradients, and sends every block the part that they give that block's units.
template <class T>
__device__ __forceinline__ void cluster_lstm(const Lstm& layer, const LstmGradients& d) {
  constexpr int tile_messages = 32, block_messages = 2 * tile_messages;
  __shared__ Pack<unsigned, 4> own_gates[2][4][cluster_units];  // by step, gate and unit: the 8 items
  const int width = layer.shape.width, words = width / 2, steps = layer.shape.steps, blocks = gridDim.x;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const ClusterSeat<T> seat(layer.shape);

  // A warp has two tiles for each of two blocks. A thread's two rows in a tile are neighbouring units.
  const int targets[2] = {min(warp, blocks - 1), min(warp + 4, blocks - 1)};
  unsigned weights[8][4][4];  // by 16 of the block's gates, then by tile
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    const int part = i / 8, half = i / 4 % 2, tile = i % 4;
    const int k = part / 2 * width + blockIdx.x * cluster_units + part % 2 * 16 + half * 8 + 2 * seat.column;
    const unsigned* pair =
        static_cast<const unsigned*>(layer.weight) + (k * words + targets[tile / 2] * 16 + seat.row) + tile % 2 * 8;
    weights[part][tile][2 * half] = __byte_perm(pair[0], pair[words], 0x5410);
    weights[part][tile][2 * half + 1] = __byte_perm(pair[0], pair[words], 0x7632);
  }

  const Index last = Index{steps - 1} * words;
  const unsigned *gate_words = seat.word_in(layer.gates, 4) + 4 * last, *after = seat.word_in(d.after) + last;
  const float* cells[2] = {layer.cells + seat.cells[0] + 2 * last, layer.cells + seat.cells[1] + 2 * last};
  unsigned* of_gates = seat.word_in(d.gates, 4) + 4 * last;
  unsigned sums[4], of_after;
  float old_cell[2];
  const auto read = [&](int back) {  // that many words
    gate_words -= 4 * back;
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) sums[gate] = gate_words[gate * words];
#pragma unroll
    for (int i = 0; i < 2; ++i) old_cell[i] = *(cells[i] -= 2 * back);
    of_after = *(after -= back);
  };
  read(0);
  float of_hidden[2] = {d.last_hidden[seat.state[0]], d.last_hidden[seat.state[1]]};
  float of_cell[2] = {d.last_cell[seat.state[0]], d.last_cell[seat.state[1]]};

  const Mail<max_cluster_blocks * block_messages> mail(blocks * block_messages);
  const unsigned inboxes[2] = {mail.inbox_of(targets[0]), mail.inbox_of(targets[1])};
  const int place = kept(blockIdx.x * block_messages + lane);
  const unsigned own_part = kept((threadIdx.x / 8 * 4 + seat.column) * 16 + seat.row % 2 * 8);
  const unsigned staged = kept(shared_address(own_gates));
  const auto receive = [&](int round) {
    const auto* parts = static_cast<const float2*>(__cvta_shared_to_generic(mail.receive(round) + own_part));
#pragma unroll
    for (int block = 0; block < max_cluster_blocks; ++block) {
      const float2 part = parts[block * block_messages * 2];
      of_hidden[0] += part.x;
      of_hidden[1] += part.y;
    }
  };

  GateValues bias_sum{};
  for (int round = 0; round < steps; ++round, of_gates -= 4 * words) {
    GateValues gates[2];
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      const Pack<float, 2> pair = seat.by_item(sums[gate]);
      gates[0][gate] = pair[0];
      gates[1][gate] = pair[1];
    }
    const Pack<float, 2> of_output = seat.by_item(of_after);
    CellSlopes slopes[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      slopes[i] = CellSlopes(CellStep<true>(gates[i], old_cell[i]), old_cell[i]);
      of_hidden[i] += of_output[i];
    }
    read(round + 1 < steps ? words : 0);
    const int early = round + 1 + steps_ahead < steps ? steps_ahead * words : 0;
    prefetch_gates(gate_words - 4 * early, words);
    prefetch((seat.row % 2 == 0 ? cells[0] : cells[1]) - 2 * early);
    prefetch(after - early);

    if (round > 0) receive(round - 1);
#pragma unroll
    for (int i = 0; i < 2; ++i) gates[i] = slopes[i].backward(std::exchange(of_hidden[i], 0), of_cell[i]);
    const unsigned side = staged + (round & 1) * sizeof(own_gates[0]);
    unsigned own[4], inputs[4][4];
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      own[gate] = to_word<T>(gates[0][gate], gates[1][gate]);
      static_cast<unsigned*>(__cvta_shared_to_generic(side))[gate * cluster_threads + threadIdx.x] = own[gate];
    }
    __syncthreads();
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) load_matrices<true>(inputs[gate], side + (gate * cluster_units + lane) * 16);
    float parts[4][4] = {};
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int part = i / 4, half = part % 2;
      multiply_add<T>(parts[i % 4], weights[part][i % 4], inputs[part / 2][2 * half], inputs[part / 2][2 * half + 1]);
    }
#pragma unroll
    for (int tile = 0; tile < 4; ++tile) {
      Pack<unsigned, 4> message;
#pragma unroll
      for (int i = 0; i < 4; ++i) message[i] = __float_as_uint(parts[tile][i]);
      mail.send(round, inboxes[tile / 2], place + tile % 2 * tile_messages, message, warp + tile / 2 * 4 < blocks);
    }

#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      of_gates[gate * words] = seat.transposed(own[gate]);
      bias_sum[gate] += (seat.live[0] ? gates[0][gate] : 0) + (seat.live[1] ? gates[1][gate] : 0);
    }
  }
  receive(steps - 1);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    d.first_hidden[seat.state[i]] = of_hidden[i];
    d.first_cell[seat.state[i]] = of_cell[i];
  }
#pragma unroll
  for (int gate = 0; gate < 4; ++gate) {
    const float sum = warp_sum<4>(bias_sum[gate]);
    if (seat.column < 2)
      atomicAdd((seat.column == 0 ? d.input_bias_sum : d.state_bias_sum) + gate * width + seat.unit, sum);
  }
}

#endif

template <class T, class Io>
__global__ void __launch_bounds__(cluster_threads, 2) cluster_lstm_kernel(const Lstm layer, const Io io) {
#if __CUDA_ARCH__ >= 900
  if (first_cluster_item() >= layer.shape.items) return;
  cluster_lstm<T>(layer, io);
  synchronise_cluster();  // a block's shared memory must outlast the messages to it
#endif
}

/// Returns whether the kernel covers this layer and this card.
template <class Io>
bool launch_cluster_lstm(const Launch& on, const Lstm& layer, const Io& io) {
  const LstmShape& shape = layer.shape;
  const unsigned blocks = shape.width / cluster_units;
  if (!on.hopper || shape.type == Type::f32 || shape.width % cluster_units != 0 || blocks > max_cluster_blocks)
    return false;
  const auto kernel = shape.type == Type::bf16 ? cluster_lstm_kernel<Bf16, Io> : cluster_lstm_kernel<F16, Io>;
  cudaFuncAttributes built{};
  check(cudaFuncGetAttributes(&built, kernel), "asking about an LSTM's kernel");
  if (built.ptxVersion < 90) return false;  // this build has code for older cards only

  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {blocks, 1, 1};
  const unsigned clusters = ceil_div(shape.items, cluster_items), planes = ceil_div(clusters, 65535U);
  launch_with(cluster, kernel, on, {dim3(blocks, ceil_div(clusters, planes), planes), cluster_threads}, layer, io);
  return true;
}

}  // namespace headroom::kernels::tft
