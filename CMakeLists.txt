cmake_minimum_required(VERSION 3.24)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/include/headroom/result/result.hpp headroom_version REGEX " version = ")
string(REGEX MATCH "[0-9]+\\.[0-9.]+" headroom_version "${headroom_version}")
project(headroom VERSION ${headroom_version} LANGUAGES CXX)

option(HEADROOM_TESTS "Build the tests" OFF)
option(HEADROOM_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_BUILD_RPATH $ORIGIN) # so that bin/ can be moved with the library in it
  if(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O2)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;$<$<BOOL:${HEADROOM_WERROR}>:-Werror>>")
endif()

include(.cmake/libtorch.cmake)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(tomlplusplus 3.3 REQUIRED)

# config/, result/, report/ and sweep/, which need no LibTorch.
add_library(headroom_core INTERFACE)
add_library(headroom::core ALIAS headroom_core)
target_include_directories(headroom_core INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(headroom_core INTERFACE cxx_std_20)
target_link_libraries(headroom_core INTERFACE headroom::fmt nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
                                              Threads::Threads ${CMAKE_DL_LIBS})

add_library(headroom INTERFACE)
add_library(headroom::headroom ALIAS headroom)
target_link_libraries(headroom INTERFACE headroom::core headroom::libtorch)

include(.cmake/densities.cmake)
include(.cmake/images.cmake)
include(.cmake/kernels.cmake)
include(.cmake/python.cmake)
include(.cmake/ranks.cmake)

# Another project builds the runner only if it links headroom::runner.
find_package(CLI11 2.1 QUIET)
if(PROJECT_IS_TOP_LEVEL)
  find_package(CLI11 2.1 REQUIRED)
  add_subdirectory(runner)
  include(.cmake/install.cmake)
elseif(CLI11_FOUND)
  add_subdirectory(runner EXCLUDE_FROM_ALL)
endif()

if(HEADROOM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
