// Stands in for convert.cpp where the converters are left out.

#include <lamina/error.hpp>
#include "cli/commands.hpp"
#include "cli/optional_parts.hpp"

namespace lamina::cli {
namespace {

[[noreturn]] void fail_without_converters() {
  throw InputError(
      "this build has no converters; run scripts/build, which installs pkg-config, libonnx-dev, "
      "libprotobuf-dev and libzip-dev and adds them");
}

}  // namespace

bool has_converters() { return false; }

int convert(const ConvertOptions& /*options*/) { fail_without_converters(); }

bool convert_for_fine_tuning(const std::string& /*onnx*/, const std::string& /*model*/) {
  fail_without_converters();
}

}  // namespace lamina::cli
