if(TARGET headroom::kernels)
  headroom_test(resunet_kernels_test TORCH SOURCES resunet_test.cpp)
endif()
