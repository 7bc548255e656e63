#pragma once

// Small pictures with their masks.

#include "tests/support/pictures.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {

/// A ground, a square and a bar, whose places depend on `n`.
inline Index scene_class(Index n, Index y, Index x) {
  if (std::abs(y - 6 - n % 5) < 4 && std::abs(x - 7 - n * 3 % 10) < 4) return 1;
  return (x + n) % 11 < 3 ? 2 : 0;
}

constexpr Extent scene_size{18, 26};

/// Each class is bright in a channel of its own.
inline Picture scene_of(Index n, Extent size = scene_size) {
  return painted(size, 3,
                 [&](Index y, Index x, Index c) { return scene_class(n, y, x) == c ? 220 : 30; });
}

inline Picture scene_mask(Index n, const std::vector<Index>& levels = {0, 1, 2},
                          Extent size = scene_size, Index bit_depth = 8) {
  return painted(
      size, 1, [&](Index y, Index x, Index) { return levels[scene_class(n, y, x)]; }, bit_depth);
}

class Scenes : public Job {
 public:
  void add(Index count, const std::vector<Index>& levels = {0, 1, 2}) const {
    for (Index n = 0; n < count; ++n) {
      write(fmt::format("i/{}.png", n), png_of(scene_of(n)));
      write(fmt::format("m/{}.png", n), png_of(scene_mask(n, levels)));
    }
  }

  /// A network that takes each pixel for the class of its brightest channel.
  [[nodiscard]] Config config(std::string_view more_data = "", std::string_view masks = "m",
                              std::string_view input = "[3, 18, 26]") const {
    write("c.json", fmt::format(R"({{"runtime": {{"threads": 1}}, "training": {{"batch_size": 4}},
      "network": {{"input": {}, "layers": [{{"type": "loss"}}]}},
      "data": {{"train": {{"type": "image_folder", "path": "i", "masks": "{}"}}{}}}}})",
                                input, masks, more_data));
    return Config::load(*this / "c.json");
  }

  [[nodiscard]] static MultiLayerNetwork model_for(const Config& config) {
    MultiLayerNetwork model(config.network, config.runtime);
    (void)open_data_sets(model, config);
    return model;
  }
};

}  // namespace lamina::test
