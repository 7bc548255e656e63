# Shows that tests/includes.cmake refuses an internal header in cli/, in a tree that otherwise passes.
# usage: cmake -DROOT=<the project> -DWORK=<a folder to use> -P internal_header_test.cmake
cmake_minimum_required(VERSION 3.22)

file(REMOVE_RECURSE ${WORK})
file(GLOB parts ${ROOT}/*/CMakeLists.txt)
list(TRANSFORM parts REPLACE "/CMakeLists.txt$" "")
list(REMOVE_ITEM parts ${ROOT}/tests)
file(COPY ${parts} ${ROOT}/include DESTINATION ${WORK})

function(check_after_adding_to file expected)
  file(APPEND ${WORK}/${file} "#include \"core/json.hpp\"\n")
  execute_process(COMMAND ${CMAKE_COMMAND} -DROOT=${WORK} -P ${ROOT}/tests/includes.cmake
    RESULT_VARIABLE status ERROR_VARIABLE errors)
  if(NOT "${status}: ${errors}" MATCHES "${expected}")
    message(SEND_ERROR "an internal header in ${file} gave ${status}: ${errors}")
  endif()
endfunction()
check_after_adding_to(cli/bench.cpp "^0: $")
check_after_adding_to(cli/console.hpp "^1: .*cli/console.hpp may include only public")
file(REMOVE_RECURSE ${WORK})
