// Whether `propose` turns mirroring on.

#include "tests/support/pictures.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

/// A bright line on noise.
enum class Line { level, upright, rising, falling };

struct Lines : TempFolder {
  void draw(const std::vector<Line>& classes, Index each) const {
    Random random(1);
    for (const Line line : classes) {
      for (Index n = 0; n < each; ++n) {
        const Index place = 1 + n % 6;
        const auto level = [&](Index y, Index x, Index /*channel*/) {
          const std::array along{y, x, (y + x) % 8, (8 + y - x) % 8};
          return (along[static_cast<int>(line)] == place ? 200 : 0) +
                 static_cast<Index>(random.bits() % 40);
        };
        write(fmt::format("lines/{}/{}.png", static_cast<int>(line), n),
              png_of(painted({8, 8}, 1, level)));
      }
    }
  }
  [[nodiscard]] Proposal proposal(std::vector<std::string> overrides = {}) const {
    return propose(*this / "lines", {.overrides = std::move(overrides)});
  }
};

TEST_CASE_METHOD(Lines, "pictures are mirrored if that keeps their class") {
  draw({Line::level, Line::upright}, 30);
  const Proposal found = proposal();
  CHECK(found.config.data.images.augment.flip);
  CHECK_THAT(found.findings_text, Contains("mirroring: on"));
  CHECK_FALSE(proposal({"data.images.augment.flip=false"}).config.data.images.augment.flip);
}

TEST_CASE_METHOD(Lines, "pictures are not mirrored if two classes are mirror images") {
  draw({Line::level, Line::upright, Line::rising, Line::falling}, 20);
  const Proposal found = proposal();
  CHECK_FALSE(found.config.data.images.augment.flip);
  CHECK_THAT(found.findings_text, Contains("less well"));

  const Proposal told = proposal({"data.images.augment.flip=true"});
  CHECK(told.config.data.images.augment.flip);
  CHECK_THAT(told.findings_text, !Contains("mirroring"));
}

TEST_CASE_METHOD(Lines, "too few pictures for a trial are not mirrored, and the remedy is told") {
  draw({Line::level, Line::upright}, 8);
  const Proposal found = proposal();
  CHECK_FALSE(found.config.data.images.augment.flip);
  CHECK_THAT(found.findings_text, Contains("set data.images.augment.flip to true"));
}

}  // namespace
}  // namespace lamina::test
