# Generates the code for onnx.proto, and adds it to the library.
find_program(REEL_PROTOC protoc-c)
if(NOT REEL_PROTOC)
  message(FATAL_ERROR "REEL_ONNX needs protoc-c. Install it, as scripts/install-packages does, or "
                      "configure with -DREEL_ONNX=OFF.")
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
# At configuration, so that the header is there for tools that compile nothing.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/onnx.proto)
if(${CMAKE_CURRENT_LIST_DIR}/onnx.proto IS_NEWER_THAN ${generated}/onnx.pb-c.c)
  execute_process(COMMAND ${REEL_PROTOC} --c_out=${generated} onnx.proto
                  WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "protoc-c failed on onnx.proto")
  endif()
endif()

target_sources(reel_common PRIVATE ${generated}/onnx.pb-c.c)
set_source_files_properties(${generated}/onnx.pb-c.c PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(reel_headers SYSTEM INTERFACE ${generated})
