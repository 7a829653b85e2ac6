# Defines headroom::ranks, for several GPUs and nodes, where this LibTorch has c10d with Gloo or NCCL.
option(HEADROOM_RANKS "Build with several ranks, where LibTorch and the headers allow" ON)

function(headroom_exports result library symbol)
  if(NOT DEFINED CACHE{${result}})
    execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${library} COMMAND grep -c ${symbol}
                    OUTPUT_VARIABLE count OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    set(${result} ${count} CACHE INTERNAL "")
  endif()
endfunction()

function(headroom_add_ranks)
  set(definitions "")
  set(includes "")
  # LibTorch has Gloo's code and not its headers. c10d's only hold pointers to its types, so any version serves.
  headroom_exports(HEADROOM_TORCH_GLOO ${torch_cpu} _ZN4c10d16ProcessGroupGlooC1)
  find_path(HEADROOM_GLOO_INCLUDE gloo/rendezvous/store.h HINTS ${HEADROOM_TORCH_INCLUDE})
  if(HEADROOM_TORCH_GLOO AND HEADROOM_GLOO_INCLUDE)
    list(APPEND definitions USE_C10D_GLOO)
    list(APPEND includes ${HEADROOM_GLOO_INCLUDE})
  else()
    message(STATUS "Ranks on the CPU are left out: they need Gloo in LibTorch, and its headers (libgloo-dev)")
  endif()

  if(HEADROOM_CUDA)
    # c10d's options hold a struct of NCCL's, so only the header that came with this LibTorch will do.
    headroom_exports(HEADROOM_TORCH_NCCL ${torch_lib}/libtorch_cuda.so _ZN4c10d16ProcessGroupNCCLC1)
    find_path(HEADROOM_NCCL_INCLUDE nccl.h HINTS ${torch_root}/../nvidia/nccl ${torch_root} PATH_SUFFIXES include
              NO_DEFAULT_PATH)
    if(HEADROOM_TORCH_NCCL AND HEADROOM_NCCL_INCLUDE)
      list(APPEND definitions USE_C10D_NCCL)
      list(APPEND includes ${HEADROOM_NCCL_INCLUDE})
    else()
      message(STATUS "Ranks on cards are left out: they need NCCL in LibTorch, and the nccl.h that it was built with")
    endif()
  endif()
  if(NOT definitions)
    return()
  endif()

  add_library(headroom_ranks INTERFACE)
  add_library(headroom::ranks ALIAS headroom_ranks)
  target_link_libraries(headroom_ranks INTERFACE headroom::headroom)
  target_include_directories(headroom_ranks SYSTEM INTERFACE ${includes})
  target_compile_definitions(headroom_ranks INTERFACE HEADROOM_RANKS ${definitions})
endfunction()

if(HEADROOM_RANKS)
  headroom_add_ranks()
endif()
