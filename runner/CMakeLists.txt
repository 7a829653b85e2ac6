# The commands that need no LibTorch, which their tests run without its start-up.
add_library(headroom_reports STATIC compare.cpp report.cpp)
target_link_libraries(headroom_reports PUBLIC headroom::core $<BUILD_INTERFACE:CLI11::CLI11>)

# A library, so that a user's runner can add models without compiling the commands again.
add_library(headroom_runner STATIC catalog.cpp conv.cpp data.cpp list.cpp run.cpp runner.cpp)
add_library(headroom::runner ALIAS headroom_runner)
target_include_directories(headroom_runner PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(headroom_runner PUBLIC headroom::headroom $<TARGET_NAME_IF_EXISTS:headroom::kernels>
                      PRIVATE headroom_reports $<TARGET_NAME_IF_EXISTS:headroom::densities>
                              $<TARGET_NAME_IF_EXISTS:headroom::images>)
target_precompile_headers(headroom_runner PRIVATE precompiled.hpp)
set_source_files_properties(runner.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(TARGET headroom::python)
  target_sources(headroom_runner PRIVATE python.cpp)
  target_link_libraries(headroom_runner PRIVATE headroom::python)
endif()
if(TARGET headroom::ranks)
  target_sources(headroom_runner PRIVATE ranks.cpp)
  target_link_libraries(headroom_runner PRIVATE headroom::ranks)
endif()

add_executable(runner main.cpp)
target_link_libraries(runner PRIVATE headroom::runner)
