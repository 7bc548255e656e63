#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/random.hpp"
#include "loaders/images/thumbnail.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {

namespace fs = std::filesystem;
using Catch::Contains;
using Files = std::map<std::string, std::string>;

/// c.json has dropout, batch norm, shuffling and a schedule, and five batches in an epoch. Its data
/// is noise, so that the validation score soon gets worse.
class Runs : public TempFolder {
 public:
  Runs() {
    write("c.json", read_file(source_path("tests/fixtures/checkpoint_v1.json")));
    const NetworkConfig network = Config::load(*this / "c.json").network;
    const DataSet train = random_data(network, 37, 1);
    const DataSet other = random_data(network, 20, 2);
    write_npy(*this / "x.npy", train.features);
    write_npy(*this / "y.npy", train.labels);
    write_npy(*this / "other_x.npy", other.features);
    write_npy(*this / "other_y.npy", other.labels);
  }

  /// Makes the data a folder of noisy pictures, with augmentation.
  void use_pictures(const std::vector<std::string>& classes) {
    Random random(3);
    for (Index n = 0; n < 45; ++n) {
      const Shape shape{1, 9, 9};
      write(fmt::format("pictures/{}/<i>{}.png", classes[n % 3], n),
            thumbnail_of(picture_of(random.uniform_tensor(shape, DType::float32), shape)).bytes);
    }
    Json config = Json::parse(read_file(*this / "c.json"));
    config["data"] = Json::parse(R"({
      "train": {"type": "image_folder", "path": "pictures"}, "validation": {"type": "split"},
      "images": {"augment": {"flip": true, "padded_crop": 1, "resized_crop": 0.6,
                             "brightness": 0.2, "contrast": 0.2}}})");
    write("c.json", config.dump());
  }

  Outcome train(const std::string& arguments) {
    Outcome outcome = lamina("train c.json " + arguments);
    INFO(arguments << ": " << outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome;
  }

  [[nodiscard]] Files files_in(const std::string& folder) const {
    Files files;
    for (const fs::directory_entry& entry : fs::directory_iterator(*this / folder)) {
      if (entry.is_regular_file()) files[entry.path().filename()] = read_file(entry.path());
    }
    return files;
  }

  /// The names of the files that differ. The report names its folder, and events hold the time.
  [[nodiscard]] std::string differences(const std::string& one, const std::string& other) const {
    Files first = files_in(one);
    Files second = files_in(other);
    Files either = first;
    either.insert(second.begin(), second.end());
    std::string names;
    for (const auto& [name, bytes] : either) {
      const bool may_differ = name == "report.html" || name.starts_with("events");
      if (first.count(name) != second.count(name) || (!may_differ && first[name] != second[name])) {
        names += name + " ";
      }
    }
    return names;
  }

  [[nodiscard]] std::vector<Json> lines_with(const char* key, const std::string& file) const {
    std::vector<Json> found;
    std::istringstream lines(read_file(*this / file));
    for (std::string text; std::getline(lines, text);) {
      if (Json line = Json::parse(text, nullptr, false); line.contains(key)) found.push_back(line);
    }
    return found;
  }

  /// An endless run that was signalled has come some way. This ends it after that, and compares.
  void check_ends_as_if_unbroken(const std::string& metrics, const std::string& options = "") {
    const std::string rest =
        fmt::format("{} --set training.epochs={}", options,
                    lines_with("iteration", metrics).back()["epoch"].get<Index>() + 2);
    CHECK_THAT(train("--out run --resume " + rest).err, Contains("resuming after"));
    train("--out unbroken " + rest);
    CHECK(differences("run", "unbroken") == "");
  }
};

}  // namespace lamina::test
