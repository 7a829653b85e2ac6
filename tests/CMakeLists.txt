find_package(doctest REQUIRED)

# Tests are bound by compile time, so they are not optimised, and share two precompiled headers.
add_library(test_main OBJECT main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest headroom::core)
target_compile_options(test_main PUBLIC -O0)
target_include_directories(test_main PUBLIC .)
target_precompile_headers(test_main PRIVATE <nlohmann/json.hpp> <fmt/format.h> <fmt/ranges.h> <filesystem> <random>)

add_library(torch_test_main OBJECT main.cpp)
target_link_libraries(torch_test_main PUBLIC doctest::doctest headroom::headroom
                                             $<TARGET_NAME_IF_EXISTS:headroom::kernels>)
target_compile_options(torch_test_main PUBLIC -O0)
target_include_directories(torch_test_main PUBLIC .)
target_precompile_headers(torch_test_main PRIVATE ${PROJECT_SOURCE_DIR}/runner/precompiled.hpp)

# headroom_test(<name> [TORCH] [TOOL] SOURCES ... [LIBRARIES ...]) builds doctest cases into one CTest test.
# A TOOL has its own main, and is run by the Python tests.
function(headroom_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TORCH;TOOL" "" "SOURCES;LIBRARIES")
  set(main test_main)
  if(arg_TORCH)
    set(main torch_test_main)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${main} ${arg_LIBRARIES})
  target_precompile_headers(${name} REUSE_FROM ${main})
  if(NOT arg_TOOL)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endfunction()

file(GLOB areas CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(area ${areas})
  cmake_path(GET area PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
