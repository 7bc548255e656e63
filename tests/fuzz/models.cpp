// Model files with their preprocessing, and checkpoints.

#include <fmt/core.h>
#include <zlib.h>

#include <cstdint>
#include <cstring>

#include <lamina/generate.hpp>
#include <lamina/training.hpp>
#include "core/safetensors.hpp"
#include "nn/model/model_file.hpp"
#include "tests/fuzz/parsers.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test::fuzz {
namespace {

namespace fs = std::filesystem;

/// As docs/model-file.md defines it.
std::string checksum_of(const Safetensors& file) {
  uLong sum = 0;
  const auto add = [&](const auto& bytes) {
    if (bytes.empty()) return;
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  for (const auto& [key, value] : file.metadata) {
    if (key != "checksum") add(key + value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    add(name);
    add(to_string(tensor.dtype()));
    add(tensor.view().bytes());
  }
  return fmt::format("crc32:{:08x}", sum);
}

/// Takes a whole file, or its header and its values as the first two parts.
void write_sealed(std::string_view bytes, const fs::path& path, const TempFolder& folder) {
  std::string whole(bytes);
  if (const auto parts = parts_of(bytes); parts.size() >= 2) {
    const std::uint64_t length = parts[0].size();
    whole.assign(reinterpret_cast<const char*>(&length), sizeof length);
    whole.append(parts[0]).append(parts[1]);
  }
  folder.write("input", whole);
  Safetensors file = read_safetensors(folder / "input");
  file.metadata["checksum"] = checksum_of(file);
  write_safetensors(path, file);
}

void predict_with(const MultiLayerNetwork& model, const std::string& input,
                  const TempFolder& folder) {
  if (model.preprocessing().text) {
    (void)generate(model, {.prompt = input.substr(0, 4), .length = 3});
    return;
  }
  const char* name = model.preprocessing().images ? "input.png" : "input.csv";
  folder.write(name, input);
  const Predictions predictions = predict_files(model, {folder / name});
  (void)predictions.to_csv();
  (void)predictions.to_json();
}

/// A run with every kind of state that a checkpoint holds.
TrainResult train_in(const fs::path& out, Index epochs) {
  const Config config = Config::from_json(fmt::format(R"({{
    "network": {{"input": [2], "updater": {{"type": "adam", "learning_rate":
      {{"type": "cosine", "unit": "iteration", "initial": 0.1, "length": 9}}}},
      "layers": [{{"type": "output", "n_out": 2}}]}},
    "training": {{"epochs": {}, "weight_average": {{}}, "reduce_on_plateau": {{"patience": 1}},
      "early_stopping": {{"patience": 3}}}}}})",
                                                      epochs));
  MultiLayerNetwork network(config.network, one_thread);
  InMemoryIterator batches(random_data(config.network, 4), {.batch_size = 2});
  InMemoryIterator validation(random_data(config.network, 2), {.batch_size = 2});
  return train(network, {batches, &validation}, config.training, {.out = out, .resume = true});
}

}  // namespace

std::string model_in_parts(const std::string& file) {
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  return file.substr(sizeof length).insert(length, part_separator);
}

std::string model_with_input(const Config& config, const std::string& input,
                             const TempFolder& folder) {
  MultiLayerNetwork network(config.network, one_thread);
  (void)training_batches(network, config);
  network.save(folder / "model");
  return joined({model_in_parts(read_file(folder / "model")), input});
}

void parse_safetensors(std::string_view bytes, const TempFolder& folder) {
  write_sealed(bytes, folder / "model", folder);
  if (!is_small(read_model_without_tensors(folder / "model").network)) return;
  MultiLayerNetwork model = MultiLayerNetwork::load(folder / "model", one_thread);
  if (const auto parts = parts_of(bytes); parts.size() == 3) predict_with(model, parts[2], folder);
  run(std::move(model));
}

void parse_checkpoint(std::string_view bytes, const TempFolder& folder) {
  const std::vector<std::string> parts = parts_of(bytes);
  if (parts.size() != 3) return;
  fs::remove_all(folder / "run");
  folder.write("run/metrics.jsonl", parts[2]);
  write_sealed(bytes, folder / "run/checkpoint.safetensors", folder);
  (void)train_in(folder / "run", 3);
}

Seeds checkpoint_seeds() {
  const TempFolder folder;
  Seeds seeds;
  for (const Index epochs : {1, 2, 3}) {
    (void)train_in(folder / "run", epochs);
    seeds.push_back(joined({model_in_parts(read_file(folder / "run/checkpoint.safetensors")),
                            read_file(folder / "run/metrics.jsonl")}));
  }
  return seeds;
}

}  // namespace lamina::test::fuzz
