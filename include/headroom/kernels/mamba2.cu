// Picks the types and grids of Mamba-2's kernels.
#include <headroom/kernels/mamba2/add_norm.cuh>
#include <headroom/kernels/mamba2/conv.cuh>
#include <headroom/kernels/mamba2/gate_norm.cuh>
#include <headroom/kernels/mamba2/scan_carry.cuh>
#include <headroom/kernels/mamba2/scan_gradients.cuh>
#include <headroom/kernels/mamba2/scan_output.cuh>
#include <headroom/kernels/mamba2/scan_sequence.cuh>
#include <headroom/kernels/mamba2/scan_states.cuh>
#include <headroom/kernels/mamba2/steps.cuh>
#include <headroom/kernels/mamba2/sum_parts.cuh>

namespace headroom::kernels::mamba2 {
namespace {

/// Calls `visit<activations, weights>()`.
template <class Visitor>
void with_types(const Types& types, Visitor visit) {
  with_type(types.compute, [&]<class T>() {
    types.weights == Type::f32 ? visit.template operator()<T, float>() : visit.template operator()<T, T>();
  });
}

int tiles_per_pass(const Types& types, const Shape& shape) {
  return types.compute != Type::f32 && shape.state > side ? 2 : 1;
}

/// Calls `visit<arithmetic, tiles_per_pass>()`.
template <class Visitor>
void with_products(const Types& types, const Shape& shape, Visitor visit) {
  with_type(types.compute, [&]<class T>() {
    if constexpr (sizeof(T) == 2) {
      tiles_per_pass(types, shape) == 2 ? visit.template operator()<T, 2>() : visit.template operator()<T, 1>();
    } else {
      types.tf32 ? visit.template operator()<Tf32, 1>() : visit.template operator()<float, 1>();
    }
  });
}

/// For the kernels that wait on their products rather than on memory.
template <class P, class Visitor>
void with_fastest_form(const Launch& on, Visitor visit) {
  if constexpr (sizeof(Stored<P>) == 2) {
    if (on.hopper) return visit.template operator()<Hopper<P>>();
  }
  visit.template operator()<P>();
}

dim3 grid_of(Index blocks, unsigned layers = 1) { return {static_cast<unsigned>(blocks), layers}; }

Blocks norm_blocks(const Norm& norm, int columns, Index at_most) {
  const unsigned across = round_up(norm.width / columns, 32);
  return {grid_of(std::min(norm.rows, at_most)), {across, norm_threads / across}};
}

Blocks conv_blocks(const Shape& shape, int shared_bytes) {
  return {grid_of(conv_parts(shape) * ceil_div(shape.mixed(), span_channels)), conv_threads, shared_bytes};
}

Blocks step_blocks(const Shape& shape) {
  return {grid_of(ceil_div(shape.chunks() * shape.heads, step_warps)), 32 * step_warps};
}

/// More groups fill a card that runs `at_once` blocks, but each block spends about two bands' time on b and c.
int fastest_groups(const Shape& shape, int at_once) {
  const auto time = [&](int groups) {
    return ceil_div(shape.chunks() * groups, at_once) * (ceil_div(shape.bands(), groups) + 2);
  };
  int best = 1;
  for (int groups = 2; groups <= shape.bands(); ++groups) best = time(groups) < time(best) ? groups : best;
  return best;
}

template <class P>
void carry_states(const Launch& on, const Scan& scan, const void* d_y = nullptr, void* d_states = nullptr) {
  const Shape& shape = scan.shape;
  const int gaps = shape.chunks_per_item() - 1;
  if (gaps == 0) return;
  const unsigned directions = d_y == nullptr ? 1 : 2;
  const Index tiles = shape.items * shape.bands() * ceil_div(shape.state, side);
  const bool spreads = gaps >= 12 && 2 * tiles * directions <= on.multiprocessors;
  const Blocks blocks{grid_of(spreads ? tiles * gaps : tiles, directions), team_threads,
                      sizeof(StatesShared<Stored<P>>)};
  launch(scan_states<P>, on, blocks, scan, spreads ? 1 : gaps, d_y, d_states);
  if (!spreads) return;
  dim3 grid = grid_of(ceil_div(Index{shape.state} * shape.inner(), carry_threads * carry_elements), directions);
  grid.z = shape.items;
  launch(scan_carry<Stored<P>>, on, {grid, carry_threads}, scan, d_states);
}

template <class P, int Tiles>
void scan_by_sequence(const Launch& on, const Scan& scan, void* y) {
  using Shared = SequenceShared<P, Tiles>;
  static_assert(sizeof(Shared) <= portable_shared_bytes);
  const Blocks blocks{grid_of(scan.shape.items * scan.shape.bands()), sequence_threads, sizeof(Shared)};
  with_fastest_form<P>(on, [&]<class Form>() { launch(scan_sequence<Form, Tiles>, on, blocks, scan, y); });
}

}  // namespace

Index norm_parts(const Launch& on, Index rows) { return std::min<Index>(rows, on.multiprocessors); }

void add_norm(const Launch& on, const Types& types, const Norm& norm, const void* residual, const void* update,
              void* sum, void* normed) {
  with_types(types, [&]<class T, class W>() {
    launch(add_norm_forward<T, W>, on, norm_blocks(norm, add_columns, 2 * on.multiprocessors), norm, residual, update,
           sum, normed);
  });
}

void add_norm_backward(const Launch& on, const Types& types, const Norm& norm, const void* sum, const void* d_sum,
                       const void* d_normed, void* d_residual, void* d_update, float* weight_parts) {
  with_types(types, [&]<class T, class W>() {
    launch(add_norm_gradients<T, W>, on, norm_blocks(norm, add_columns, norm_parts(on, norm.rows)), norm, sum, d_sum,
           d_normed, d_residual, d_update, weight_parts);
  });
}

void gate_norm(const Launch& on, const Types& types, const Shape& shape, const void* weight, const void* projected,
               const void* y, void* normed) {
  const Norm norm{shape.rows(), shape.inner(), weight};
  with_types(types, [&]<class T, class W>() {
    launch(gate_norm_forward<T, W>, on, norm_blocks(norm, gate_columns, on.multiprocessors), norm, shape.pitch(),
           projected, y, normed);
  });
}

void gate_norm_backward(const Launch& on, const Types& types, const Shape& shape, const void* weight,
                        const void* projected, const void* y, void* gradient, void* normed, void* d_projected,
                        float* weight_parts) {
  const Norm norm{shape.rows(), shape.inner(), weight};
  with_types(types, [&]<class T, class W>() {
    launch(gate_norm_gradients<T, W>, on, norm_blocks(norm, gate_columns, norm_parts(on, norm.rows)), norm,
           shape.pitch(), projected, y, gradient, normed, d_projected, weight_parts);
  });
}

Index conv_parts(const Shape& shape) { return shape.items * ceil_div(shape.length, span_steps); }

void conv(const Launch& on, const Types& types, const Shape& shape, const Filter& filter, const void* projected,
          void* mixed) {
  with_types(types, [&]<class T, class W>() {
    launch(conv_forward<T, W>, on, conv_blocks(shape, sizeof(ConvShared<T>)), shape, filter, projected, mixed);
  });
}

void conv_backward(const Launch& on, const Types& types, const Shape& shape, const Filter& filter,
                   const void* projected, const void* d_mixed, void* d_projected, const FilterParts& parts) {
  with_types(types, [&]<class T, class W>() {
    launch(conv_gradients<T, W>, on, conv_blocks(shape, sizeof(ConvGradientsShared<T>)), shape, filter, projected,
           d_mixed, d_projected, parts);
  });
}

void steps(const Launch& on, const Types& types, const Shape& shape, const HeadWeights& weights, const void* projected,
           Steps* steps) {
  with_types(types, [&]<class T, class W>() {
    launch(steps_forward<T, W>, on, step_blocks(shape), shape, weights, projected, steps);
  });
}

void steps_backward(const Launch& on, const Types& types, const Shape& shape, const HeadWeights& weights,
                    const Steps* steps, const StepSums* sums, void* d_projected, const HeadParts& parts) {
  with_types(types, [&]<class T, class W>() {
    launch(steps_gradients<T, W>, on, step_blocks(shape), shape, weights, steps, sums, scan_passes(types, shape),
           d_projected, parts);
  });
}

int scan_passes(const Types& types, const Shape& shape) {
  return ceil_div(shape.state, tiles_per_pass(types, shape) * side);
}

bool scan_needs_states(const Launch& on, const Types& types, const Shape& shape) {
  const bool fills_card = 2 * shape.items * shape.bands() >= on.multiprocessors;
  return types.compute == Type::f32 || scan_passes(types, shape) > 1 || !(fills_card || shape.chunks_per_item() <= 4);
}

int scan_groups(const Launch& on, const Shape& shape) { return fastest_groups(shape, on.multiprocessors); }

void scan(const Launch& on, const Types& types, const Scan& scan, void* y) {
  const Shape& shape = scan.shape;
  with_products(types, shape, [&]<class P, int Tiles>() {
    if constexpr (sizeof(Stored<P>) == 2) {
      if (!scan_needs_states(on, types, shape)) return scan_by_sequence<P, Tiles>(on, scan, y);
    }
    using Shared = OutputShared<Stored<P>, Tiles>;
    static_assert(sizeof(Shared) <= portable_shared_bytes);
    carry_states<P>(on, scan);
    const int groups = fastest_groups(shape, Shared::blocks_per_multiprocessor * on.multiprocessors);
    const Blocks blocks{grid_of(shape.chunks() * groups), team_threads, sizeof(Shared)};
    for (int first = 0; first < shape.state; first += Tiles * side) {
      launch(scan_output<P, Tiles>, on, blocks, scan, groups, first, y);
    }
  });
}

void scan_backward(const Launch& on, const Types& types, const Scan& scan, const ScanGradients& gradients) {
  const Shape& shape = scan.shape;
  with_products(types, shape, [&]<class P, int Tiles>() {
    static_assert(sizeof(GradientsShared<P, Tiles>) <= portable_shared_bytes);
    carry_states<P>(on, scan, gradients.y, gradients.states);
    with_fastest_form<P>(on, [&]<class Form>() {
      const Blocks blocks{grid_of(shape.chunks() * gradients.groups), gradient_threads,
                          sizeof(GradientsShared<Form, Tiles>)};
      ScanGradients of_pass = gradients;
      for (int first = 0; first < shape.state; first += Tiles * side) {
        launch(scan_gradients<Form, Tiles>, on, blocks, scan, of_pass, first);
        of_pass.sums += shape.chunks() * shape.bands();
      }
    });
  });
}

void sum_parts(const Launch& on, const Types& types, const Sums& sums) {
  int blocks = 0;
  for (int i = 0; i < sums.count; ++i) blocks += ceil_div(sums.each[i].columns, 32);
  with_type(types.weights, [&]<class W>() { launch(sum_rows<W>, on, {grid_of(blocks), {32, 32}}, sums); });
}

}  // namespace headroom::kernels::mamba2
