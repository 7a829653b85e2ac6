headroom_test(ranks_test SOURCES ranks_test.cpp)
