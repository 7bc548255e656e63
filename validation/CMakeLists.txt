lamina_library(validation
  cases.cpp
  comparator.cpp
  fragment_pass.cpp
  phases.cpp
  recording.cpp
  replay.cpp
  report.cpp
  rounding.cpp
  scales.cpp
  snapshot.cpp
  tester/checks.cpp
  tester/gradients.cpp
  tester/helpers.cpp
  tester/independence.cpp
  tester/performance.cpp
  tester/report.cpp
  tester/round_trip.cpp
  tester/runner.cpp
  tester/sample.cpp
  tester/subject.cpp
  tester/tester.cpp
  trial.cpp
  validator.cpp)
lamina_build_quickly(lamina_validation 1)
target_link_libraries(lamina_validation PUBLIC lamina_nn)
