// The kernels of a Mamba-2 layer, as the host calls them. Activations are contiguous, with a row for each step of each
// item. A `*_parts` array holds rows of float32 that `sum_parts` adds up to a weight's gradient.
#pragma once

#include <headroom/kernels/launch.hpp>

#include <array>

namespace headroom::kernels::mamba2 {

/// The steps in a chunk, and the side of the square tiles into which the scan cuts heads and states.
inline constexpr int side = 64;
inline constexpr int taps = 4;
inline constexpr float norm_epsilon = 1e-5F;
/// A head and the state are whole numbers of 16-byte copies.
inline constexpr int size_multiple = 8;
/// A block holds a norm's whole row in registers.
inline constexpr int max_d_model = 4096;

struct Types {
  Type compute;  // of products, and of activations inside a layer
  Type weights;  // and of the residual stream: float32, or the same as `compute`
  bool tf32;
};

struct Shape {
  Index items;
  int length, heads, head_dim, state;

  [[nodiscard]] constexpr Index rows() const { return items * length; }
  [[nodiscard]] constexpr int inner() const { return heads * head_dim; }
  /// A row that passes through the convolution is x, b and c.
  [[nodiscard]] constexpr int mixed() const { return inner() + 2 * state; }
  /// A projected row is the gate, then what is mixed, then a dt for each head.
  [[nodiscard]] constexpr int projected() const { return inner() + mixed() + heads; }
  /// Projected rows are padded to start on a cache line.
  [[nodiscard]] constexpr int pitch() const { return round_up(projected(), 64); }
  [[nodiscard]] constexpr int chunks_per_item() const { return ceil_div(length, side); }
  [[nodiscard]] constexpr Index chunks() const { return items * chunks_per_item(); }
  /// A head that is wider than a tile runs as several bands, which share its decay.
  [[nodiscard]] constexpr int bands_per_head() const { return ceil_div(head_dim, side); }
  [[nodiscard]] constexpr int bands() const { return heads * bands_per_head(); }
  /// States are [items, chunks_per_item - 1, heads, state, head_dim]: one between each chunk and the next.
  [[nodiscard]] constexpr Index state_elements() const { return (chunks() - items) * state * inner(); }
};

/// One head in one chunk. Steps past the item's end have a size of 0.
struct alignas(16) Steps {
  float size[side];
  float log2_decay[side];  // from the chunk's start to the end of each step
  float skip;
};

/// What one band in one chunk adds to the gradients of its head's `Steps`.
struct alignas(16) StepSums {
  float by_reader[4][side];  // paths between two steps of the chunk, by the step that reads, from each of four warps
  float by_writer[side];     // the same by the step that writes, without that step's size
  float own[side];           // from a step to itself, likewise; it has no decay, so it would only add rounding above
  float by_state[2][side];   // paths out of the state before the chunk; and, without sizes, into that after it
  float across[2][4];        // paths from one of those states to the other, without their decay
  float skip[4];
};

struct HeadWeights {
  const void *dt_bias, *a_log, *skip;
};
struct HeadParts {
  float *dt_bias, *a_log, *skip;  // [chunks, heads]
};

struct Filter {
  const void *weight, *bias;
};
struct FilterParts {
  float *weight, *bias;  // `conv_parts` rows
};

struct Scan {
  Shape shape;
  const void* mixed;
  const Steps* steps;  // [chunks, heads]
  void* states;        // scratch
};

struct ScanGradients {
  const void* y;
  void* states;    // scratch
  void* mixed;     // b and c are left out if there are several groups
  void* grouped;   // then [groups, rows, 2 * state] has each group's share of them
  StepSums* sums;  // [passes, chunks, bands]
  int groups;
};

struct Norm {
  Index rows;
  int width;
  const void* weight;
};

struct Sum {
  const float* parts;
  Index rows;
  int columns;
  void* result;
};
struct Sums {
  std::array<Sum, 6> each;
  int count;
};

/// sum = residual + update, and normed = its norm. `residual` may be null.
void add_norm(const Launch& on, const Types& types, const Norm& norm, const void* residual, const void* update,
              void* sum, void* normed);
/// `d_sum` and `d_residual` may be null. `weight_parts` has `norm_parts` rows.
void add_norm_backward(const Launch& on, const Types& types, const Norm& norm, const void* sum, const void* d_sum,
                       const void* d_normed, void* d_residual, void* d_update, float* weight_parts);
Index norm_parts(const Launch& on, Index rows);

/// The convolution and SiLU.
void conv(const Launch& on, const Types& types, const Shape& shape, const Filter& filter, const void* projected,
          void* mixed);
void conv_backward(const Launch& on, const Types& types, const Shape& shape, const Filter& filter,
                   const void* projected, const void* d_mixed, void* d_projected, const FilterParts& parts);
Index conv_parts(const Shape& shape);

void steps(const Launch& on, const Types& types, const Shape& shape, const HeadWeights& weights, const void* projected,
           Steps* steps);
void steps_backward(const Launch& on, const Types& types, const Shape& shape, const HeadWeights& weights,
                    const Steps* steps, const StepSums* sums, void* d_projected, const HeadParts& parts);

void scan(const Launch& on, const Types& types, const Scan& scan, void* y);
void scan_backward(const Launch& on, const Types& types, const Scan& scan, const ScanGradients& gradients);
/// Whether `scan` uses `Scan::states`. The backward pass always does.
bool scan_needs_states(const Launch& on, const Types& types, const Shape& shape);
/// A state that does not fit shared memory takes several passes.
int scan_passes(const Types& types, const Shape& shape);
/// Into how many groups the backward pass should cut the bands, to fill the card.
int scan_groups(const Launch& on, const Shape& shape);

/// `normed` may be `y`.
void gate_norm(const Launch& on, const Types& types, const Shape& shape, const void* weight, const void* projected,
               const void* y, void* normed);
/// `gradient` comes as that of `normed`, which is made again, and leaves as that of `y`.
void gate_norm_backward(const Launch& on, const Types& types, const Shape& shape, const void* weight,
                        const void* projected, const void* y, void* gradient, void* normed, void* d_projected,
                        float* weight_parts);

void sum_parts(const Launch& on, const Types& types, const Sums& sums);

}  // namespace headroom::kernels::mamba2
