# Configures only if the toolkit can build something like the CUDA module.
cmake_minimum_required(VERSION 3.18)
project(cuda_probe LANGUAGES C)

include(../CudaToolkit.cmake)
try_compile(built ${PROJECT_BINARY_DIR}/probe ${PROJECT_SOURCE_DIR}/probe.cu
            CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${cuda_includes}"
            LINK_LIBRARIES ${cuda_libraries} OUTPUT_VARIABLE output)
if(NOT built)
  message(FATAL_ERROR "${output}")
endif()
