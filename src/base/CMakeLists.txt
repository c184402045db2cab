find_package(nlohmann_json REQUIRED)
ingot_layer(base nlohmann_json::nlohmann_json Threads::Threads)

find_package(OpenSSL REQUIRED)
target_link_libraries(ingot_base PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
