# Defines headroom::libtorch from a torch wheel, conda-forge's package or a prefix.
# TorchConfig.cmake is not used because it demands nvcc of every CUDA build, and only our kernels need that.

find_package(Python3 QUIET COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Embed)
if(Python3_Interpreter_FOUND)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -c
            "import importlib.util as u; s = u.find_spec('torch'); print(s.submodule_search_locations[0] if s else '')"
    OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
set(roots ${CMAKE_PREFIX_PATH} ${HEADROOM_BUILT_WITH} ${wheel} $ENV{CONDA_PREFIX})
if(Torch_DIR)
  list(PREPEND roots ${Torch_DIR}/../../..)
endif()
set(named ${LIBTORCH} $ENV{LIBTORCH})
if(named)
  list(GET named 0 named)
  find_library(named_torch_cpu torch_cpu PATHS ${named} PATH_SUFFIXES lib NO_DEFAULT_PATH NO_CACHE)
  if(NOT named_torch_cpu)
    message(FATAL_ERROR "LIBTORCH is ${named}, which has no lib/libtorch_cpu.so.")
  endif()
  set(HEADROOM_TORCH_CPU ${named_torch_cpu} CACHE FILEPATH "")
  if(NOT HEADROOM_TORCH_CPU STREQUAL named_torch_cpu)
    message(FATAL_ERROR "LIBTORCH is ${named}, but this build has ${HEADROOM_TORCH_CPU}. Use a new build folder.")
  endif()
endif()
find_library(HEADROOM_TORCH_CPU torch_cpu HINTS ${roots} PATH_SUFFIXES lib)
if(NOT HEADROOM_TORCH_CPU)
  message(FATAL_ERROR "No LibTorch found. Run ./setup.sh, install the torch wheel, or pass -DLIBTORCH=<prefix>.")
endif()
file(REAL_PATH ${HEADROOM_TORCH_CPU} torch_cpu)
cmake_path(GET torch_cpu PARENT_PATH torch_lib)
cmake_path(GET torch_lib PARENT_PATH torch_root)
find_path(HEADROOM_TORCH_INCLUDE ATen/ATen.h HINTS ${torch_root}/include NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH REQUIRED)

file(STRINGS ${HEADROOM_TORCH_INCLUDE}/torch/csrc/api/include/torch/version.h lines REGEX "define TORCH_VERSION_M")
if(EXISTS ${HEADROOM_TORCH_INCLUDE}/torch/headeronly/version.h)
  file(STRINGS ${HEADROOM_TORCH_INCLUDE}/torch/headeronly/version.h lines REGEX "define TORCH_VERSION_M")
endif()
string(REGEX REPLACE ".*MAJOR ([0-9]+).*MINOR ([0-9]+).*" "\\1.\\2" torch_version "${lines}")
if(torch_version VERSION_LESS 2.11)
  message(FATAL_ERROR "headroom needs LibTorch 2.11 or later, and ${torch_root} is ${torch_version}.")
endif()

add_library(headroom::libtorch INTERFACE IMPORTED GLOBAL)
target_include_directories(headroom::libtorch
                           INTERFACE ${HEADROOM_TORCH_INCLUDE} ${HEADROOM_TORCH_INCLUDE}/torch/csrc/api/include)
target_link_libraries(headroom::libtorch INTERFACE ${torch_cpu} ${torch_lib}/libc10.so)

# conda-forge's is built against the prefix's own C++ library, which may be newer than the compiler's.
if(EXISTS ${torch_lib}/libstdc++.so.6)
  target_link_libraries(headroom::libtorch INTERFACE ${torch_lib}/libstdc++.so.6)
endif()

set(HEADROOM_CUDA OFF)
if(EXISTS ${torch_lib}/libtorch_cuda.so)
  # The runtime that LibTorch itself loads comes first: a wheel's, then the prefix's, then the toolkit's.
  file(GLOB cuda_roots ${torch_root}/../nvidia/cu[0-9][0-9] ${torch_root}/../nvidia/cuda_runtime ${torch_root}/targets/*)
  list(APPEND cuda_roots ${torch_root} ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda)
  find_library(HEADROOM_CUDART NAMES libcudart.so.13 libcudart.so.12 NAMES_PER_DIR
               HINTS ${cuda_roots} PATH_SUFFIXES lib lib64)
  find_path(HEADROOM_CUDA_INCLUDE cublas_v2.h HINTS ${cuda_roots} PATH_SUFFIXES include)
  # The runtime's wheel lacks crt/, which Triton, installed with every CUDA wheel of torch, has.
  find_path(HEADROOM_CUDA_CRT crt/host_defines.h
            HINTS ${torch_root}/../triton/backends/nvidia ${cuda_roots} PATH_SUFFIXES include)
  if(HEADROOM_CUDART AND HEADROOM_CUDA_INCLUDE AND HEADROOM_CUDA_CRT)
    set(HEADROOM_CUDA ON)
    target_include_directories(headroom::libtorch INTERFACE ${HEADROOM_CUDA_INCLUDE} ${HEADROOM_CUDA_CRT})
    target_compile_definitions(headroom::libtorch INTERFACE HEADROOM_CUDA)
    # Nothing may name a symbol of libtorch_cuda, yet loading it is what registers the CUDA kernels.
    target_link_libraries(headroom::libtorch INTERFACE "-Wl,--push-state,--no-as-needed" ${torch_lib}/libtorch_cuda.so
                          "-Wl,--pop-state" ${torch_lib}/libc10_cuda.so ${HEADROOM_CUDART})
    # The tuned ViT calls cuBLASLt with LibTorch's handle, so it must be the copy that LibTorch loads.
    string(REGEX REPLACE ".*libcudart" libcublasLt cublaslt_name ${HEADROOM_CUDART})
    find_library(HEADROOM_CUBLASLT ${cublaslt_name} HINTS ${torch_root}/../nvidia/cublas ${cuda_roots}
                 PATH_SUFFIXES lib lib64 REQUIRED)
    target_link_libraries(headroom::libtorch INTERFACE ${HEADROOM_CUBLASLT})
  else()
    message(WARNING "This LibTorch has CUDA, but no CUDA headers were found: set CUDAToolkit_ROOT to measure on a GPU.")
  endif()
endif()

string(REGEX MATCH "[0-9]+$" cuda_major "${HEADROOM_CUDART}")
set(torch_build "${torch_version}-cuda${cuda_major}")
set_target_properties(headroom::libtorch PROPERTIES INTERFACE_HEADROOM_LIBTORCH "${torch_build}"
                                                    COMPATIBLE_INTERFACE_STRING HEADROOM_LIBTORCH)

# A wheel's headers include their own fmt. That one then serves every translation unit, with or without LibTorch.
add_library(headroom::fmt INTERFACE IMPORTED GLOBAL)
target_compile_definitions(headroom::fmt INTERFACE FMT_HEADER_ONLY=1)
if(EXISTS ${HEADROOM_TORCH_INCLUDE}/fmt/format.h)
  target_include_directories(headroom::fmt INTERFACE ${HEADROOM_TORCH_INCLUDE})
else()
  find_package(fmt 9 REQUIRED GLOBAL)
  target_link_libraries(headroom::fmt INTERFACE fmt::fmt-header-only)
endif()

find_library(HEADROOM_TORCH_PYTHON torch_python HINTS ${torch_lib} ${wheel}/lib NO_DEFAULT_PATH)
message(STATUS "LibTorch ${torch_version} at ${torch_root}; CUDA ${HEADROOM_CUDA}")
