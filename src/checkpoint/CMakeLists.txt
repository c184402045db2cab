find_package(simdjson REQUIRED)
find_package(OpenSSL REQUIRED)
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

ingot_layer(checkpoint ingot_quant)
target_link_libraries(ingot_checkpoint PRIVATE simdjson::simdjson OpenSSL::SSL)
# cpp-httplib's own target would bring in zstd, and optimising the library takes a minute to no purpose.
target_include_directories(ingot_checkpoint SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
set_source_files_properties(hub/http.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS CPPHTTPLIB_OPENSSL_SUPPORT)
