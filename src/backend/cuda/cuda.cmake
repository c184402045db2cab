# The driver and NVRTC are opened at run time, so the build needs only their headers.
find_path(CUDA_HEADERS nvrtc.h PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include REQUIRED)
target_include_directories(ingot_backend SYSTEM PUBLIC ${CUDA_HEADERS})
target_link_libraries(ingot_backend PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(cuda/compiler.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_NVRTC_FOLDER="${CUDA_HEADERS}/../lib")
set_source_files_properties(cuda/tuning.cpp PROPERTIES COMPILE_OPTIONS "${INGOT_QUICK_COMPILE}")
ingot_embed(ingot_backend cuda_kernel_files ${CMAKE_CURRENT_LIST_DIR}/kernels/*)
