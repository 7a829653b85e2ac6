// What nearly every kernel needs.
#pragma once

#include <headroom/kernels/fast_math.cuh>
#include <headroom/kernels/launch.cuh>
#include <headroom/kernels/pack.cuh>
#include <headroom/kernels/warp.cuh>
