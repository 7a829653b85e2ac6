# Defines headroom::python, for users' PyTorch models, where Python can be embedded and has this LibTorch's bindings.
if(NOT (Python3_Development.Embed_FOUND AND HEADROOM_TORCH_PYTHON AND wheel))
  message(STATUS "Python models are left out: they need Python's headers and library, and torch in its environment")
  return()
endif()

add_library(headroom_python INTERFACE)
add_library(headroom::python ALIAS headroom_python)
target_link_libraries(headroom_python INTERFACE headroom::headroom ${HEADROOM_TORCH_PYTHON} $<BUILD_INTERFACE:Python3::Python>
                                                "$<INSTALL_INTERFACE:${Python3_LIBRARIES}>")
target_include_directories(headroom_python SYSTEM INTERFACE ${wheel}/include ${Python3_INCLUDE_DIRS})
target_compile_definitions(headroom_python INTERFACE HEADROOM_PYTHON HEADROOM_PYTHON_EXECUTABLE="${Python3_EXECUTABLE}"
                                                     HEADROOM_PYTHON_PACKAGES="${wheel}/..")
# Extension modules look for Python's functions in the program, if its library is a static one.
if(Python3_LIBRARIES MATCHES "\\.a$")
  target_link_options(headroom_python INTERFACE -rdynamic)
endif()
