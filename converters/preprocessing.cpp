#include "converters/preprocessing.hpp"

#include <fmt/format.h>

#include "nn/zoo/published_config.hpp"
#include "nn/zoo/resnet.hpp"

namespace lamina::converters {
namespace {

std::string origin_of_preprocessing(const StatedImages& stated, const SettledImages& settled,
                                    const Shape& input) {
  std::string text = "the preprocessing is that of " + stated.file;
  if (const auto size = stated.size;
      size && (size->rows != input[1] || size->columns != input[2])) {
    text += fmt::format(", fitted from {}x{} to the graph's {}x{}", size->columns, size->rows,
                        input[2], input[1]);
  }
  if (settled.guesses.empty()) return text;
  return fmt::format("{}; it leaves some settings out, so these are guessed: {}", text,
                     fmt::join(settled.guesses, "; "));
}

}  // namespace

void take_preprocessing_beside(const std::filesystem::path& source, Model& model,
                               Findings& findings) {
  const Shape& input = model.network.input;
  if (model.preprocessing.images || !is_picture(input)) return;
  const PublishedConfig config = config_beside(source);
  const StatedImages& stated = config.images;
  try {
    if (stated.file.empty() && !config.damage.empty()) throw InputError(config.damage);
    if (!stated.obstacle.empty()) throw InputError(stated.obstacle);
    if (stated.file.empty()) return;
    const SettledImages settled = settle_images(stated, imagenet_preprocessing(), input);
    model.preprocessing.images = settled.images;
    findings.notice(origin_of_preprocessing(stated, settled, input));
    for (const std::string& notice : stated.notices) findings.notice(notice);
  } catch (const InputError& error) {
    findings.notice(
        fmt::format("the preprocessing beside the file is passed over: {}", error.what()));
  }
}

}  // namespace lamina::converters
