# Most of a source's time goes on its headers and their templates, so the sources of one folder are
# compiled up to two dozen at a time. Their anonymous namespaces must therefore use different names.
function(lamina_group_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  list(FILTER sources INCLUDE REGEX "^[^/$].*\\.cpp$") # not generated ones
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in/${folder}" folder)
    list(APPEND folders ${folder})
    list(APPEND sources_${folder} ${source})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    list(LENGTH sources_${folder} count)
    set(place 0)
    foreach(source IN LISTS sources_${folder})
      math(EXPR group "${place} * ((${count} + 23) / 24) / ${count}")
      math(EXPR place "${place} + 1")
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${folder}${group})
    endforeach()
  endforeach()
endfunction()

# The settings of all of Lamina's own code. They are private, so none reaches a user's targets.
function(lamina_configure target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  # A parent project may have no build type, and kernels that are not optimised are useless.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3 -DNDEBUG>)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Werror=switch $<$<BOOL:${LAMINA_WERROR}>:-Werror>>)
  if(LAMINA_UNITY)
    lamina_group_sources(${target})
  endif()
  if(LAMINA_SANITIZE)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:
      -fsanitize=${LAMINA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer>)
    target_link_options(${target} PUBLIC -fsanitize=${LAMINA_SANITIZE})
  endif()
endfunction()

# As install(), unless a parent project would not expect Lamina among its own files.
function(lamina_install)
  if(LAMINA_INSTALL)
    install(${ARGN})
  endif()
endfunction()

# The library of one folder. Its public headers are those under include/; the rest are internal and
# are included by their path from the project's root.
function(lamina_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library COMPONENT "" "")
  set(target lamina_${name})
  add_library(${target} STATIC ${library_UNPARSED_ARGUMENTS})
  lamina_configure(${target})
  # A shared library that has Lamina linked in does not export it. Hidden visibility leaves out the
  # standard library's templates, some of which hold GNU unique symbols, and exporting one of those
  # would stop dlclose from unloading the library. So the linker hides the rest of this archive.
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_options(${target} INTERFACE
    LINKER:--exclude-libs=${CMAKE_STATIC_LIBRARY_PREFIX}${target}${CMAKE_STATIC_LIBRARY_SUFFIX})
  if(library_COMPONENT)
    lamina_component(${name} ${target})
  else()
    lamina_install(TARGETS ${target} EXPORT lamina-core-targets)
  endif()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(${target} PUBLIC
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    lamina_install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()

# Writes a back end's table of helpers into HEADER, and sets `sources` to the files in it. In TABLE,
# each file is followed by the layer types for which it defines this function:
#   HelperChoice make_<type>(const HelperRequest& request, const <CONTEXT>& context)
function(lamina_helper_table sources)
  cmake_parse_arguments(PARSE_ARGV 1 table "" "HEADER;NAMESPACE;CONTEXT;INCLUDE" TABLE)
  set(files "")
  set(declarations "")
  set(lookups "")
  foreach(word IN LISTS table_TABLE)
    if(word MATCHES "\\.cpp$")
      list(APPEND files ${word})
    else()
      string(APPEND declarations
        "HelperChoice make_${word}(const HelperRequest&, const ${table_CONTEXT}&);\n")
      string(APPEND lookups "      {\"${word}\", make_${word}},\n")
    endif()
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/layers/contract/helper_table.hpp.in ${table_HEADER} @ONLY)
  set(${sources} ${files} PARENT_SCOPE)
endfunction()

# An optional part, which users link as lamina::<name>. In a parent project, it is built only then.
function(lamina_component name target)
  add_library(lamina::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY LAMINA_COMPONENTS ${name})
  lamina_install(TARGETS ${target} EXPORT lamina-${name}-targets)
  if(NOT LAMINA_INSTALL)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# For code that spends its time in other libraries, such as front ends, tests and the validator.
# Full optimisation of the templates that it uses would double the time of a build.
function(lamina_build_quickly target level)
  if(LAMINA_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set(level 0) # with its sanitizers, GCC takes several times as long to optimise
  endif()
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O${level}>)
endfunction()
