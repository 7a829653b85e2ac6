// The card as a device of the liquid cell: which kernel runs, and in what shape.
#include <headroom/kernels/liquid/launchers.hpp>
#include <headroom/kernels/liquid/resident.cuh>
#include <headroom/kernels/liquid/streamed.cuh>
#include <headroom/kernels/liquid/sum_uses.cuh>

#include <array>
#include <bit>

namespace headroom::kernels::liquid {
namespace {

template <class Work>
__global__ void each_cell(const __grid_constant__ Work work, Index rows, int columns) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x, row = i / columns;
  if (row < rows) work(row, static_cast<int>(i - row * columns));
}

struct Card : OnCard {
  Mailbox::Word* mail = nullptr;

  template <class Work>
  void each(Index rows, int columns, const Work& work) const {
    constexpr int threads = 128;
    launch(each_cell<Work>, on, {dim3(ceil_div(rows * columns, threads)), threads}, work, rows, columns);
  }

  void map(const Sense& pass, Index steps) const { launch_streamed(on, pass, 0, steps); }

  template <class Pass>
  void chain(const Pass& pass, Index steps) {
    if (chain_resident(pass, steps)) return;
    for (Index step = 0; step < steps; ++step) launch_streamed(on, pass, step, 1);
  }

  PartialSums sum(const Uses& uses) const {
    const auto& [synapses, sources, units] = uses.table;
    const Index tiles = Index{ceil_div(sources, summed_sources)} * ceil_div(units, 32);
    // Enough parts to fill the card, and to keep sums short for their rounding's sake.
    const Index filling = std::min(4 * on.multiprocessors / tiles, uses.rows / 64);
    const Index parts = std::max<Index>({1, filling, uses.rows / std::max(4096, 32 * sources)});
    const PartialSums sums{array_on<Synapse>(*this, parts * sources * units), parts};
    launch(sum_uses, on, {dim3(tiles * parts), 32 * summed_sources}, uses, sums);
    return sums;
  }

  /// A thread holds 16 synapses, or more once a whole warp serves a unit, or fewer if that uses more of the card.
  int lanes_per_unit(const Sizes& sizes) const {
    const int stride = round_up(sizes.units, 4);
    int lanes = std::min(32U, std::bit_ceil(ceil_div(static_cast<unsigned>(stride), 16U)));
    const bool one_block = stride * lanes <= resident_threads;
    while (lanes < 32 && 4 * lanes < stride) {
      const Index threads = 2 * stride * lanes;
      if (sizes.batch * threads > on.multiprocessors * resident_threads) break;
      if (one_block && threads > resident_threads) break;  // an exchange between blocks would cost more
      lanes *= 2;
    }
    return lanes;
  }

  /// False if the synapses do not fit in the card's registers.
  template <class Pass>
  bool chain_resident(const Pass& pass, Index steps) {
    constexpr std::array kernels{resident<Pass, 1>, resident<Pass, 2>, resident<Pass, 3>, resident<Pass, 4>,
                                 resident<Pass, 6>, resident<Pass, 6>, resident<Pass, 8>, resident<Pass, 8>};
    constexpr int most_inputs = 2048, input_bytes = 2 * sizeof(typename Pass::Input);
    const int stride = round_up(pass.sizes.units, 4), lanes = lanes_per_unit(pass.sizes);
    const int runs = ceil_div(stride, 4 * lanes);
    if (runs > std::ssize(kernels)) return false;
    const auto kernel = kernels[runs - 1];
    const int threads = std::min(resident_threads, round_up(stride * lanes, 32));
    const int blocks = ceil_div(stride * lanes, threads), most_samples = std::min(lanes, most_inputs / stride);

    const int most_teams = resident_blocks(kernel, on, threads, most_samples * stride * input_bytes) / blocks;
    if (most_teams == 0) return false;
    const Index batch = pass.sizes.batch, rounds = ceil_div(batch, most_teams * most_samples);
    const int samples = ceil_div(batch, most_teams * rounds), teams = ceil_div(batch, samples * rounds);

    const int shared_bytes = samples * stride * input_bytes;
    if (blocks > 1) {
      const Index words = Index{teams} * shared_bytes / sizeof(float);
      if (mail == nullptr) mail = array_on<Mailbox::Word>(*this, words);  // a device chains one kind of pass
      check(cudaMemsetAsync(mail, 0, words * sizeof(*mail), on.stream), "clearing the liquid cell's mailboxes");
    }
    const cudaLaunchAttribute together{cudaLaunchAttributeCooperative, {}, {.cooperative = blocks > 1}};
    launch_with(together, kernel, on, {dim3(teams * blocks), dim3(threads), shared_bytes}, pass, steps,
                Team{lanes, blocks, samples, stride}, mail);
    return true;
  }
};

}  // namespace

void forward_on(const OnCard& where, const Sequence& sequence) {
  Card card{where};
  forward_on(card, sequence);
}

void backward_on(const OnCard& where, const Sequence& sequence, const float* gradient, const Parameters& gradients) {
  Card card{where};
  backward_on(card, sequence, gradient, gradients);
}

}  // namespace headroom::kernels::liquid
