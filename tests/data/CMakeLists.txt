if(TARGET headroom::densities)
  headroom_test(read_data TOOL SOURCES read_data.cpp LIBRARIES headroom::densities)

  # For the benchmarks.
  add_executable(read_data_optimised EXCLUDE_FROM_ALL read_data.cpp)
  target_link_libraries(read_data_optimised PRIVATE headroom::densities)
  set_target_properties(read_data_optimised PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
