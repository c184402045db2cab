ingot_layer(engine ingot_backend ingot_model)
set_source_files_properties(engine.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(cold_store.cpp cold_histories.cpp memory_plan.cpp open_engine.cpp
                            PROPERTIES COMPILE_OPTIONS "${INGOT_QUICK_COMPILE}")
