#include "tests/fuzz/parsers.hpp"

#include <fmt/format.h>

#include <array>
#include <ranges>
#include <stdexcept>

#include <lamina/loaders.hpp>
#include "loaders/images/masks.hpp"
#include "loaders/images/transform.hpp"
#include "nn/model/model_file.hpp"
#include "nn/plan/graph.hpp"
#include "tests/support/dl4j.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test::fuzz {
namespace {

namespace fs = std::filesystem;

fs::path file_of(std::string_view bytes, const TempFolder& folder) {
  folder.write("input", bytes);
  return folder / "input";
}

void run_model(const fs::path& path) {
  if (is_small(read_model_without_tensors(path).network)) {
    run(MultiLayerNetwork::load(path, one_thread));
  }
}

void parse_config(std::string_view bytes, const TempFolder& folder) {
  const Config config = Config::load(file_of(bytes, folder));
  const std::string written = config.to_json();
  if (Config::from_json(written).to_json() != written) {
    throw std::logic_error("the config changes in a round trip");
  }
  if (is_small(config.network)) run(MultiLayerNetwork(config.network, one_thread));
}

void parse_npy(std::string_view bytes, const TempFolder& folder) {
  (void)read_npy(file_of(bytes, folder));
}

void parse_idx(std::string_view bytes, const TempFolder& folder) {
  (void)read_idx(file_of(bytes, folder));
}

void parse_image(std::string_view bytes, const TempFolder& /*folder*/) {
  const ImageTransform transform({.bit_depth = bytes.size() % 2 == 0 ? 8 : 16}, {3, 4, 4});
  ImageFacts facts;
  Tensor pixels;
  transform.resize_batch(pixels, 1);
  transform.finish(transform.prepare(bytes, &facts), std::nullopt, pixels, 0);
  // A few bytes may be millions of pixels, which would only slow the search.
  if (facts.size.height * facts.size.width > 100'000) return;
  // A sound picture may be no mask.
  (void)input_error_of([&] {
    const MaskContent content = mask_content(bytes, std::nullopt);
    const MaskEncoding encoding = learn_masks({&content, 1}, {});
    (void)encode_mask(decode_mask(bytes, encoding), encoding);
  });
}

/// The seeds have a number and two towns, and a label of two classes or of numbers.
void parse_table(std::string_view bytes, const TempFolder& folder) {
  const bool is_regression = bytes.find("price") != std::string_view::npos;
  const Output head =
      is_regression ? Output{.n_out = 1, .activation = Activation::identity, .loss = Loss::mse}
                    : Output{.n_out = 2};
  Config config{.network = network_of({3}, {head}), .runtime = one_thread};
  config.data.train = {.type = DataFormat::csv,
                       .path = file_of(bytes, folder),
                       .label = is_regression ? "price" : "y"};
  if (bytes.size() % 2 == 0) config.data.table.empty_cells = EmptyCells::fill;
  MultiLayerNetwork network(config.network, one_thread);
  DataSet batch;
  const auto batches = training_batches(network, config);
  batches->reset(0);
  while (batches->next(batch)) (void)network.score(batch);
  (void)predict_table(network, folder / "input");
}

void parse_onnx(std::string_view bytes, const TempFolder& folder) {
  import_onnx(file_of(bytes, folder), folder / "model");
  run_model(folder / "model");
}

void parse_dl4j(std::string_view bytes, const TempFolder& folder) {
  const std::vector<std::string> parts = parts_of(bytes);
  dl4j::Entries entries{{dl4j_entries[0], ""}};
  for (std::size_t i = 0; i < std::min(parts.size(), std::size(dl4j_entries)); ++i) {
    if (!parts[i].empty()) entries[dl4j_entries[i]] = parts[i];
  }
  dl4j::write_zip(folder / "input.zip", entries, /*compresses=*/false);
  import_deeplearning4j(folder / "input.zip", folder / "model");
  run_model(folder / "model");
}

}  // namespace

bool is_small(const NetworkConfig& config) {
  constexpr double most_values = 20'000;
  const Graph graph(config);
  auto values = static_cast<double>(config.input.elements());
  for (const Layer& layer : graph.layers()) {
    values += static_cast<double>(layer.output_shape.elements());
    for (const ParameterSpec& spec : layer.parameters) {
      values += static_cast<double>(spec.shape.elements());
    }
  }
  return values <= most_values;
}

void run(MultiLayerNetwork network) {
  const DataSet batch = random_data(network.config(), 2);
  (void)network.output(batch.features);
  network.fit(batch);
}

std::vector<std::string> parts_of(std::string_view bytes) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(bytes, part_separator)) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

std::string joined(const std::vector<std::string>& parts) {
  return fmt::to_string(fmt::join(parts, part_separator));
}

std::span<const Parser> parsers() {
  static constexpr std::array<Parser, 13> all{
      {{"config", parse_config, config_seeds},
       {"safetensors", parse_safetensors, safetensors_seeds},
       {"checkpoint", parse_checkpoint, checkpoint_seeds},
       {"npy", parse_npy, npy_seeds},
       {"idx", parse_idx, idx_seeds},
       {"image", parse_image, image_seeds},
       {"table", parse_table, table_seeds},
       {"image_table", parse_image_table, image_table_seeds},
       {"onnx", parse_onnx, onnx_seeds},
       {"dl4j", parse_dl4j, dl4j_seeds},
       {"init", parse_init, init_seeds},
       {"published", parse_published, published_seeds},
       {"c_api", parse_c_call, c_call_seeds}}};
  return all;
}

}  // namespace lamina::test::fuzz
