// Stands in for conversion.cpp where the converters are left out.

#include "commands/conversion.hpp"

namespace lamina::commands {
namespace {

[[noreturn]] void fail_without_converters() {
  throw InputError(
      "this build has no converters; run scripts/build, which installs pkg-config, libonnx-dev, "
      "libprotobuf-dev and libzip-dev and adds them");
}

}  // namespace

bool has_converters() { return false; }

ConversionResult convert(Frontend& /*frontend*/, const ConversionRequest& /*request*/) {
  fail_without_converters();
}

void convert_for_fine_tuning(Frontend& /*frontend*/, const std::string& /*onnx*/,
                             const std::string& /*model*/) {
  fail_without_converters();
}

}  // namespace lamina::commands
