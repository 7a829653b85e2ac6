#include <headroom/kernels/tensor_core.cuh>
