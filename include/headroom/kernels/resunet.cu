#include <headroom/kernels/resunet/convolve.cuh>
#include <headroom/kernels/resunet/filter_gradient.cuh>
#include <headroom/kernels/resunet/norm_act.cuh>
#include <headroom/kernels/resunet/upsample.cuh>
