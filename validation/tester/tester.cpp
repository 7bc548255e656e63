#include <lamina/layer_tester.hpp>

#include <algorithm>

#include "core/timing.hpp"
#include "validation/tester/modules.hpp"
#include "validation/validator.hpp"

namespace lamina {
namespace {

tester::Checks run_module(TestModule module, const tester::Subject& subject,
                          LayerTestReport& report) {
  switch (module) {
    case TestModule::gradients: return check_gradients(subject);
    case TestModule::independence: return check_independence(subject);
    case TestModule::round_trip: return check_round_trip(subject);
    case TestModule::helpers: return check_helpers(subject);
    default: return measure_performance(subject, report.performance);
  }
}

std::map<std::string, std::string> environment_of(const tester::Subject& subject) {
  std::map<std::string, std::string> environment = validation::describe_environment({});
  for (const Backend* backend : subject.backends()) {
    environment[std::string(backend->name())] = backend->description();
  }
  return environment;
}

}  // namespace

LayerTestReport test_layer(const LayerTest& test) {
  const tester::Subject subject(test);
  LayerTestReport report{.test = subject.test(),
                         .layer_json = tester::json_of(test.layer),
                         .output = subject.layer().output_shape};
  report.modules.reserve(test.modules.size());
  for (const TestModule module : test.modules) {
    const Stopwatch stopwatch;
    tester::Checks checks = run_module(module, subject, report);
    report.modules.push_back({module, std::move(checks), stopwatch.milliseconds() / 1000});
  }
  report.environment = environment_of(subject);  // OpenBLAS has given its version by now
  return report;
}

}  // namespace lamina
