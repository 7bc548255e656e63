// The JSON files that come with a published backbone.

#include "tests/support/published.hpp"

#include "tests/fuzz/parsers.hpp"

namespace lamina::test::fuzz {

void parse_published(std::string_view bytes, const TempFolder& /*folder*/) {
  const std::vector<std::string> parts = parts_of(bytes);
  if (parts.size() != 3) return;
  Published backbone;
  if (parts[2] == "dinov2") backbone.add_dinov2();
  if (parts[2] == "vit") backbone.add_vit();
  if (parts[2] == "efficientnet") backbone.add_efficientnet();
  backbone.write("m/config.json", parts[0]);
  backbone.write("m/preprocessor_config.json", parts[1]);
  (void)backbone.load();
}

Seeds published_seeds() {
  Published files;
  files.add_dinov2();
  const auto config = [&] { return read_file(files / "m/config.json"); };
  Seeds seeds{joined({config(), read_file(files / "m/preprocessor_config.json"), "dinov2"})};
  files.name_it("efficientnet_b0", R"("label_names": ["a", "b"],)");
  seeds.push_back(joined({config(), "{}", "efficientnet"}));
  files.name_it("vit_tiny_patch16_224");
  seeds.push_back(joined({config(), "{}", "vit"}));
  return seeds;
}

}  // namespace lamina::test::fuzz
