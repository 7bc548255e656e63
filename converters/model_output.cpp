#include "converters/model_output.hpp"

#include <fmt/core.h>

#include <utility>

#include "nn/model/weights.hpp"

namespace lamina::converters {
namespace {

void narrow_to_float32(Model& model, Findings& findings) {
  if (model.network.dtype == DType::float32) return;
  findings.notice(
      fmt::format("the network was {}, and is now float32", to_string(model.network.dtype)));
  model.network.dtype = DType::float32;
}

void cast_to_float32(NamedTensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (tensor.dtype() == DType::float32) continue;
    const bool was_finite = all_finite(tensor);
    tensor = Tensor(tensor, DType::float32);
    if (all_finite(tensor) || !was_finite) continue;
    throw InputError(fmt::format(
        "\"{}\" has a value past the range of float32; keep the model in float64", name));
  }
}

}  // namespace

// The position goes with the updater's state, because Adam's corrections assume that they match.
void leave_training_out(Model& model, Findings& findings) {
  if (!extract_updater_state(model.tensors).empty() || model.progress.iteration > 0) {
    findings.notice(
        "the updater's state and the count of iterations are left out, so training from this file "
        "starts afresh from its weights");
  }
  model.progress = {};
  model.last_batch.reset();
  model.run.clear();
}

void require_another_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (std::error_code ignored; std::filesystem::equivalent(from, to, ignored)) {
    throw InputError(fmt::format(
        "{}: the result has less than the model, and would replace it; give it another name",
        to.string()));
  }
}

Conversion write_converted(Model model, const std::filesystem::path& path,
                           std::optional<Precision> stored_as, Findings& findings) {
  if (stored_as) {
    leave_training_out(model, findings);
    narrow_to_float32(model, findings);
    cast_to_float32(model.tensors);
  }
  write_model(path, model, stored_as.value_or(Precision::full));
  return {std::move(model.network), findings.notices()};
}

}  // namespace lamina::converters

namespace lamina {

Conversion convert_model(const std::filesystem::path& from, const std::filesystem::path& to,
                         Precision stored_as) {
  converters::require_another_file(from, to);
  converters::Findings findings;
  return converters::write_converted(read_model(from), to, stored_as, findings);
}

}  // namespace lamina
