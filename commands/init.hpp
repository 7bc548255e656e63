#pragma once

#include <string>

#include <lamina/propose.hpp>
#include "commands/frontend.hpp"

namespace lamina::commands {

/// As `propose`, but the pretrained model may be an ONNX file, which it converts beside the config.
[[nodiscard]] Proposal init(Frontend& frontend, const std::string& data, ProposeOptions options);

}  // namespace lamina::commands
