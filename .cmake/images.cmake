# Defines headroom::images, for folders of images, Parquet and Lance, where libjpeg-turbo, libpng and Arrow are installed.
# Its code is a library that a program loads when it first needs it; include/headroom/data/images/module.hpp says why.

set(HEADROOM_DATA_PYTHON "${Python3_EXECUTABLE}" CACHE FILEPATH "The Python that has pyarrow, pylance and nvidia-nvjpeg")

function(headroom_add_images)
  # A wheel's folder, or nothing.
  foreach(package pyarrow nvidia)
    execute_process(
      COMMAND ${HEADROOM_DATA_PYTHON} -c
              "import importlib.util as u; print(*u.find_spec('${package}').submodule_search_locations, sep=';')"
      OUTPUT_VARIABLE ${package} OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endforeach()
  find_path(arrow_include parquet/file_reader.h HINTS ${pyarrow}/include $ENV{CONDA_PREFIX}/include NO_CACHE)
  set(arrow_version 0)
  if(arrow_include)
    file(STRINGS ${arrow_include}/arrow/util/config.h line REGEX "define ARROW_VERSION_MAJOR")
    string(REGEX MATCH "[0-9]+" arrow_version "${line}")
    foreach(name arrow arrow_s3 parquet)
      find_library(${name}_library lib${name}.so.${arrow_version}00 HINTS ${arrow_include}/.. ${arrow_include}/../lib NO_CACHE)
    endforeach()
  endif()
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
  find_package(JPEG QUIET)
  find_package(PNG QUIET)
  if(arrow_version LESS 25 OR NOT (arrow_library AND parquet_library AND JPEG_FOUND AND PNG_FOUND))
    message(STATUS "No image, Parquet or Lance sources: they need libjpeg-dev, libpng-dev, and pyarrow 25 or later.")
    return()
  endif()

  set(folder ${PROJECT_SOURCE_DIR}/include/headroom/data/images)
  file(READ ${folder}/lance_helper.py script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/lance_helper.py)
  file(CONFIGURE OUTPUT generated/lance_helper_source.hpp @ONLY
       CONTENT "#pragma once\ninline constexpr const char* lance_helper_source = R\"python(@script@)python\";\n")

  add_library(headroom_images_module MODULE runner/images/loaders.cpp runner/images/stores.cpp)
  set_target_properties(headroom_images_module PROPERTIES OUTPUT_NAME headroom_images CXX_VISIBILITY_PRESET hidden
                        VISIBILITY_INLINES_HIDDEN ON LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_include_directories(headroom_images_module SYSTEM PRIVATE ${arrow_include} ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(headroom_images_module PRIVATE headroom::core JPEG::JPEG PNG::PNG ${parquet_library} ${arrow_library})
  if(arrow_s3_library) # Arrow 27 has S3 in a library of its own
    target_link_libraries(headroom_images_module PRIVATE ${arrow_s3_library})
  endif()
  target_link_options(headroom_images_module PRIVATE LINKER:--no-undefined) # or that shows only once it is loaded
  # Whatever the build type: decoding must keep up with a card, and the stores only wait.
  set_source_files_properties(runner/images/loaders.cpp PROPERTIES COMPILE_OPTIONS -O3)
  set_source_files_properties(runner/images/stores.cpp PROPERTIES COMPILE_OPTIONS -O1
                              COMPILE_DEFINITIONS HEADROOM_LANCE_PYTHON="${HEADROOM_DATA_PYTHON}")

  if(HEADROOM_CUDA)
    # Wheels for CUDA 13 share a folder, and those for 12 have one each.
    string(REGEX MATCH "[0-9]+$" major ${HEADROOM_CUDART})
    set(roots "")
    foreach(wheels ${nvidia} ${torch_root}/../nvidia)
      list(APPEND roots ${wheels}/cu${major} ${wheels}/cuda_nvrtc ${wheels}/nvjpeg)
    endforeach()
    foreach(name nvrtc nvjpeg)
      find_library(${name}_library lib${name}.so.${major} HINTS ${roots} ${cuda_roots} PATH_SUFFIXES lib lib64 NO_CACHE)
      find_path(${name}_include ${name}.h HINTS ${roots} ${cuda_roots} PATH_SUFFIXES include NO_CACHE)
      if(NOT (${name}_library AND ${name}_include))
        message(STATUS "Images are not decoded on the card: ${name} was not found. pip has it as nvidia-${name}.")
        break()
      endif()
      target_include_directories(headroom_images_module SYSTEM PRIVATE ${HEADROOM_CUDA_INCLUDE} ${HEADROOM_CUDA_CRT} ${${name}_include})
      target_link_libraries(headroom_images_module PRIVATE ${HEADROOM_CUDART} ${${name}_library})
      target_compile_definitions(headroom_images_module PRIVATE HEADROOM_CUDA $<$<STREQUAL:${name},nvjpeg>:HEADROOM_NVJPEG>)
    endforeach()
  endif()

  add_library(headroom_images INTERFACE)
  add_library(headroom::images ALIAS headroom_images)
  add_dependencies(headroom_images headroom_images_module)
  target_compile_definitions(headroom_images INTERFACE HEADROOM_IMAGES)
  target_link_libraries(headroom_images INTERFACE headroom::core)
  if(NOT PROJECT_IS_TOP_LEVEL)
    target_link_options(headroom_images INTERFACE LINKER:-rpath,${PROJECT_BINARY_DIR}/bin)
    set_target_properties(headroom_images_module PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

headroom_add_images()
