// A denoiser: a picture as the target. It draws clean and noisy pictures, trains the network that
// `lamina init noisy --targets clean` proposes, and cleans a larger picture in tiles.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include <lamina/training.hpp>

using namespace lamina;
namespace fs = std::filesystem;

constexpr double noise = 0.15;

/// A square grey BMP file, from levels of 0 to 1. `side` is a multiple of 4.
void write_bmp(const fs::path& path, const std::vector<double>& levels, std::uint32_t side) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file << "BM";
  const std::uint32_t bytes = 3 * side * side;
  for (const std::uint32_t field :
       {54 + bytes, 0U, 54U, 40U, side, side, 24U << 16U | 1U, 0U, bytes, 0U, 0U, 0U, 0U}) {
    for (const unsigned shift : {0U, 8U, 16U, 24U}) file.put(static_cast<char>(field >> shift));
  }
  for (const double level : levels) {
    file << std::string(3, static_cast<char>(std::lround(255 * std::clamp(level, 0.0, 1.0))));
  }
}

/// A disc on a ground of another grey, in `folder`/clean and with noise in `folder`/noisy.
void draw_pair(const fs::path& folder, int number, std::uint32_t side, std::mt19937& random) {
  std::uniform_real_distribution uniform(0.2, 0.8);
  const double ground = uniform(random);
  const double disc = uniform(random);
  const double top = side * uniform(random);
  const double left = side * uniform(random);
  std::vector<double> levels;
  for (std::uint32_t y = 0; y < side; ++y) {
    for (std::uint32_t x = 0; x < side; ++x) {
      levels.push_back(std::hypot(y - top, x - left) < 0.3 * side ? disc : ground);
    }
  }
  const std::string name = std::to_string(number) + ".bmp";
  write_bmp(folder / "clean" / name, levels, side);
  for (double& level : levels) level += std::normal_distribution(0.0, noise)(random);
  write_bmp(folder / "noisy" / name, levels, side);
}

int main() try {
  std::mt19937 random(1);
  for (int number = 0; number < 40; ++number) draw_pair("train", number, 16, random);
  draw_pair("new", 0, 60, random);
  fs::remove_all("run");

  const Proposal proposal =
      propose("train/noisy", {.overrides = {"training.epochs=40"}, .targets = "train/clean"});
  auto model = MultiLayerNetwork::load(train(proposal.config, {.out = "run"}).model);

  predict_in_tiles(model);
  const std::vector<WrittenPicture> written = write_pictures(model, {"new/noisy"}, "cleaned");
  const DataSource pairs{
      .type = DataFormat::image_folder, .path = "new/noisy", .targets = "new/clean"};
  const double rmse = evaluate(model, {.test = pairs}).rmse();
  std::cout << "wrote " << written.front().output << "\nRMSE: " << rmse << ", from " << noise
            << "\n";
  return rmse < noise / 2 && fs::exists("cleaned/0.png") ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
