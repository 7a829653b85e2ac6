// Resizes, crops and normalises many images on a card in one launch. The filter is that of resize.hpp. NVRTC, which
// comes with LibTorch, compiles it at run time, so that no toolkit is needed.
#pragma once

#ifdef HEADROOM_CUDA

#include <headroom/data/images/cuda.hpp>
#include <headroom/data/images/module.hpp>
#include <headroom/data/images/resize.hpp>

#include <cuda.h>
#include <nvrtc.h>

namespace headroom::images {

/// One image's work, laid out as the kernel's struct of this name.
struct Fit {
  std::int64_t from;  // where its RGB bytes start
  std::uint8_t* to;
  Crop crop;
};

inline constexpr const char* fit_source = R"(
struct Extent { int length, scaled, start; };
struct Fit { long long from; ELEMENT* to; Extent x, y; };

struct Taps {
  int first, end;
  float offset, slope;
  __device__ Taps(Extent extent, int output) {
    const double step = double(extent.length) / extent.scaled, centre = (extent.start + output + 0.5) * step;
    const float radius = fmaxf(step, 1);
    slope = 1 / radius;
    first = max(int(centre - radius + 0.5), 0);
    end = min(int(centre + radius + 0.5), extent.length);
    offset = first + 0.5 - centre;
  }
  __device__ float weight(int i) const { return fmaxf(0, 1 - fabsf(i - first + offset) * slope); }
};

extern "C" __global__ void fit(const Fit* fits, const unsigned char* decoded, const ELEMENT* levels) {
  const Fit image = fits[blockIdx.y];
  const unsigned char* rgb = decoded + image.from;
  for (int pixel = blockIdx.x * blockDim.x + threadIdx.x; pixel < WIDTH * HEIGHT; pixel += gridDim.x * blockDim.x) {
    int level[3];
    if (image.x.length == WIDTH && image.y.length == HEIGHT) {
      for (int c = 0; c < 3; ++c) level[c] = rgb[3 * pixel + c];
    } else {
      const Taps across(image.x, pixel % WIDTH), down(image.y, pixel / WIDTH);
      float sum[3] = {}, total = 0;
      for (int y = down.first; y < down.end; ++y) {
        float row[3] = {}, row_total = 0;
        for (int x = across.first; x < across.end; ++x) {
          row_total += across.weight(x);
          for (int c = 0; c < 3; ++c) row[c] += across.weight(x) * rgb[3 * (y * image.x.length + x) + c];
        }
        total += down.weight(y);
        for (int c = 0; c < 3; ++c) sum[c] += down.weight(y) * floorf(__fdividef(row[c], row_total) + 0.5f);
      }
      for (int c = 0; c < 3; ++c) level[c] = min(int(sum[c] / total + 0.5f), 255);
    }
    for (int c = 0; c < 3; ++c) image.to[c * WIDTH * HEIGHT + pixel] = levels[256 * c + level[c]];
  }
}
)";

class FitKernel {
 public:
  /// For the current device.
  explicit FitKernel(const Target& target) : pixels_(target.pixels()) {
    levels_ = levels_memory_.at_least(target.levels.size());
    const SideStream stream;
    stream.upload(levels_, target.levels.data(), target.levels.size());
    stream.wait();
    check_driver(driver<decltype(cuModuleLoadData)>("cuModuleLoadData")(&module_, compile(target).data()));
    check_driver(driver<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(&function_, module_, "fit"));
  }
  FitKernel(const FitKernel&) = delete;
  FitKernel& operator=(const FitKernel&) = delete;
  ~FitKernel() { unload_(module_); }

  void launch(const void* fits, std::size_t count, const void* decoded, cudaStream_t stream) const {
    constexpr unsigned threads = 256, pixels_a_block = 4 * threads;
    const void* levels = levels_;
    std::array<void*, 3> arguments{static_cast<void*>(&fits), static_cast<void*>(&decoded),
                                   static_cast<void*>(&levels)};
    check_driver(launch_(function_, (pixels_ + pixels_a_block - 1) / pixels_a_block, count, 1, threads, 1, 1, 0, stream,
                         arguments.data(), nullptr));
  }

 private:
  /// Not linked, since a machine without a card has no driver.
  template <class Function>
  static Function* driver(const char* name) {
    return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
  }

  /// The two APIs number their errors alike.
  static void check_driver(CUresult status) { check(static_cast<cudaError_t>(status)); }

  static std::string compile(const Target& target) {
    int major = 0, minor = 0;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, *target.card));
    check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, *target.card));
    const char* element = target.element_bytes == 2 ? "short" : target.element_bytes == 4 ? "int" : "long long";
    const std::string source = fmt::format("using ELEMENT = {};\nconstexpr int WIDTH = {}, HEIGHT = {};{}", element,
                                           target.width, target.height, fit_source);
    const std::string architecture = fmt::format("--gpu-architecture=sm_{}{}", major, minor);
    const char* option = architecture.c_str();
    const auto check_nvrtc = [](nvrtcResult status) {
      if (status != NVRTC_SUCCESS)
        throw input_error("cannot compile the resizing kernel: {}", nvrtcGetErrorString(status));
    };
    nvrtcProgram program = nullptr;
    check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "fit.cu", 0, nullptr, nullptr));
    const Owned<nvrtcProgram*, nvrtcDestroyProgram> owned(&program);
    check_nvrtc(nvrtcCompileProgram(program, 1, &option));
    std::size_t size = 0;
    check_nvrtc(nvrtcGetCUBINSize(program, &size));
    std::string binary(size, '\0');
    check_nvrtc(nvrtcGetCUBIN(program, binary.data()));
    return binary;
  }

  std::size_t pixels_;
  DeviceScratch levels_memory_;
  void* levels_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
  decltype(&cuLaunchKernel) launch_ = driver<decltype(cuLaunchKernel)>("cuLaunchKernel");
  decltype(&cuModuleUnload) unload_ = driver<decltype(cuModuleUnload)>("cuModuleUnload");
};

}  // namespace headroom::images

#endif
