#include <headroom/kernels/optimizer/update.cuh>

namespace headroom::kernels::optimizer {
namespace {

template <int Capacity>
void update_some(const Launch& on, Type type, std::span<const Updated> tensors, const Rule& rule,
                 const float* overflowed) {
  TensorList<Capacity> list{};
  int blocks = 0;
  for (const Updated& tensor : tensors) {
    list.first_block[list.count] = blocks;
    list.tensors[list.count++] = tensor;
    blocks += static_cast<int>(ceil_div(tensor.size, chunk));
  }
  if (blocks == 0) return;
  with_type(type, [&]<class T>() {
    launch(update_tensors<T, Capacity>, on, {dim3(blocks), update_threads}, list, Coefficients(rule), overflowed);
  });
}

}  // namespace

void update(const Launch& on, Type type, std::span<const Updated> tensors, const Rule& rule, const float* overflowed) {
  constexpr std::size_t few = 64, most = 512;  // a kernel's arguments may take 32 KiB, but fewer launch sooner
  for (std::size_t first = 0; first < tensors.size(); first += most) {
    const auto some = tensors.subspan(first, std::min(most, tensors.size() - first));
    (some.size() <= few ? update_some<few> : update_some<most>)(on, type, some, rule, overflowed);
  }
}

}  // namespace headroom::kernels::optimizer
