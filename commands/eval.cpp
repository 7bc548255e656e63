#include "commands/eval.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/loaders.hpp>

namespace lamina::commands {
namespace {

Config config_naming(Frontend& frontend, const EvaluationRequest& request) {
  const bool has_pairs = !request.masks.empty() || !request.targets.empty();
  const auto fail = [&](std::string_view pattern) {
    throw InputError(request.data + fmt::format(fmt::runtime(pattern), frontend.option("masks"),
                                                frontend.option("targets"),
                                                frontend.option("images")));
  };
  if (const std::optional<DataSource> source = data_source_at(request.data)) {
    Config config = data_and_runtime_from(request.overrides);
    config.data.train = source;  // so that a folder with splits gives its test/ or val/
    config.data.train->masks = request.masks;
    config.data.train->targets = request.targets;
    config.data.train->images = request.images;
    if (source->type == DataFormat::image_folder ? !request.images.empty() : has_pairs) {
      fail(": {} and {} go with a folder of images, and {} with a table; leave the other out");
    }
    return config;
  }
  if (has_pairs || !request.images.empty()) {
    fail(": a config names its own folders; leave out {}, {} and {}");
  }
  Config config = Config::load(request.data, request.overrides);
  report_config(frontend, config, request.data);
  if (!config.data.train && !config.data.validation && !config.data.test) {
    throw InputError(request.data + ": data: there is none to evaluate; add data.test");
  }
  return config;
}

}  // namespace

Config config_to_evaluate(Frontend& frontend, const EvaluationRequest& request) {
  Config config = config_naming(frontend, request);
  std::ranges::copy(request.unlabelled, std::back_inserter(config.data.masks.unlabelled));
  return config;
}

void require_finite_score(const Evaluation& evaluation, const MultiLayerNetwork& network) {
  if (std::isfinite(evaluation.score())) return;
  throw DivergenceError(
      network.precision() == Precision::float16
          ? "the score is not finite; float16 ends at 65504, so try another runtime.precision"
          : "the score is not finite; look for NaN or infinity in the data");
}

}  // namespace lamina::commands
