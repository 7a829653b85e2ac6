headroom_test(optimizer_test TORCH SOURCES optimizer_test.cpp)
