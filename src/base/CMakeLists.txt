find_package(nlohmann_json REQUIRED)
ingot_layer(base nlohmann_json::nlohmann_json Threads::Threads)
