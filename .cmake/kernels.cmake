# Defines headroom::kernels, the tuned GPU path, where there is an nvcc to match LibTorch's CUDA.
option(HEADROOM_KERNELS "Build the tuned CUDA kernels, if there is an nvcc" ON)
if(NOT HEADROOM_KERNELS OR NOT HEADROOM_CUDA)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(NOTICE "No nvcc on PATH or in CUDACXX, so `kernels = \"tuned\"` will have no fused GPU kernels.")
  return()
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # LibTorch's is linked
enable_language(CUDA)
string(REGEX MATCH "[0-9]+$" runtime_major ${HEADROOM_CUDART})
if(NOT CMAKE_CUDA_COMPILER_VERSION MATCHES "^${runtime_major}\\.")
  message(NOTICE "nvcc is ${CMAKE_CUDA_COMPILER_VERSION} and LibTorch has CUDA ${runtime_major}, so "
                 "`kernels = \"tuned\"` will have no fused GPU kernels. Point CUDACXX at a matching nvcc.")
  return()
endif()

file(GLOB kernel_sources CONFIGURE_DEPENDS include/headroom/kernels/*.cu)
add_library(headroom_kernels STATIC ${kernel_sources})
add_library(headroom::kernels ALIAS headroom_kernels)
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(headroom_kernels PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
# CMake 3.25 knows neither the architecture 90a nor C++20 for nvcc, so both are spelt out.
set_target_properties(headroom_kernels PROPERTIES CUDA_ARCHITECTURES OFF POSITION_INDEPENDENT_CODE ON)
# Code for 8.0 also runs on 8.6 and 8.9, and the driver translates its PTX for cards after Hopper.
target_compile_options(headroom_kernels PRIVATE "-gencode=arch=compute_80,code=[sm_80,compute_80]"
                                                -gencode=arch=compute_90a,code=sm_90a)
target_compile_options(headroom_kernels PRIVATE -std=c++20 --expt-relaxed-constexpr -Xfatbin=-compress-all
                                                $<$<BOOL:${HEADROOM_WERROR}>:-Werror=all-warnings>)
target_include_directories(headroom_kernels PRIVATE include)
target_compile_definitions(headroom_kernels INTERFACE HEADROOM_KERNELS)
target_link_libraries(headroom_kernels INTERFACE headroom::headroom)
