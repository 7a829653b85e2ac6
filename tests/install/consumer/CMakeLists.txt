# A user's project, which .ci/install builds outside the checkout, beside a copy of tests/examples.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(headroom GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${TAG})
  FetchContent_MakeAvailable(headroom)
else()
  find_package(headroom 0.1 REQUIRED COMPONENTS runner)
  add_executable(own_runner own_runner.cpp)
  target_link_libraries(own_runner PRIVATE headroom::runner)
endif()

add_executable(search find_batch_size.cpp)
target_link_libraries(search PRIVATE headroom::headroom)

if(TARGET headroom::kernels)
  add_executable(search_with_kernels find_batch_size.cpp)
  target_link_libraries(search_with_kernels PRIVATE headroom::kernels)
endif()
