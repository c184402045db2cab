# cpp-httplib as the library `httplib`, compiled once for the hub client and the server. Its header marks where its
# implementation lies, so that it can be split there. Its own target would bring in zstd.
find_package(OpenSSL REQUIRED)
find_file(HTTPLIB_HEADER httplib.h REQUIRED)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${HTTPLIB_HEADER})

block()
  file(READ ${HTTPLIB_HEADER} text)
  string(REPEAT "-" 76 rule)
  string(FIND "${text}" "// ${rule}" begin)
  string(FIND "${text}" "// ${rule}" end REVERSE)
  math(EXPR length "${end} - ${begin}")
  string(SUBSTRING "${text}" 0 ${begin} head)
  string(SUBSTRING "${text}" ${begin} ${length} body)
  string(SUBSTRING "${text}" ${end} -1 tail)
  string(REPLACE "inline " "" body "${body}")

  set(folder ${PROJECT_BINARY_DIR}/httplib)
  file(CONFIGURE OUTPUT ${folder}/split_httplib.h CONTENT "@head@@tail@" @ONLY)
  file(CONFIGURE OUTPUT ${folder}/httplib.cpp CONTENT "#include \"split_httplib.h\"\nnamespace httplib {\n@body@}\n" @ONLY)
  add_library(httplib STATIC ${folder}/httplib.cpp)
  target_include_directories(httplib SYSTEM PUBLIC ${folder})
endblock()

target_compile_definitions(httplib PUBLIC CPPHTTPLIB_OPENSSL_SUPPORT CPPHTTPLIB_LISTEN_BACKLOG=1024)
target_compile_options(httplib PRIVATE -O0 -w)  # optimising it takes a minute, to no purpose
target_link_libraries(httplib PUBLIC OpenSSL::SSL Threads::Threads)
