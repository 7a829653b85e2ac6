#include <headroom/kernels/tft/activation.cuh>
#include <headroom/kernels/tft/attention.cuh>
#include <headroom/kernels/tft/copy.cuh>
#include <headroom/kernels/tft/fold.cuh>
#include <headroom/kernels/tft/gated_norm.cuh>
#include <headroom/kernels/tft/lstm.cuh>
#include <headroom/kernels/tft/quantile_loss.cuh>
