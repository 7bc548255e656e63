// Stands in for convert.cpp where the converters are left out.

#include <lamina/error.hpp>
#include "cli/commands.hpp"
#include "cli/optional_parts.hpp"

namespace lamina::cli {

bool has_converters() { return false; }

int convert(const ConvertOptions& /*options*/) {
  throw InputError(
      "this build has no converters; run scripts/build, which installs pkg-config, libonnx-dev, "
      "libprotobuf-dev and libzip-dev and adds them");
}

}  // namespace lamina::cli
