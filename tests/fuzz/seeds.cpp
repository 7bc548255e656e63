#include <fmt/format.h>
#include <tiff.h>

#include <cstdint>

#include "converters/onnx/file.hpp"
#include "tests/converters/foreign.hpp"
#include "tests/fuzz/parsers.hpp"
#include "tests/support/dl4j.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test::fuzz {
namespace {

using namespace std::string_literals;

/// Between them they hold every type of layer, and few values, so that most bytes are structure.
std::vector<NetworkConfig> tiny_networks() {
  const CosineSchedule cosine{.initial = 0.1, .length = 5, .warmup_iterations = 2};
  return {network_of({2, 5, 4},
                     {Conv2D{.n_out = 2, .kernel = 3, .padding = Padding::same(), .groups = 2},
                      BatchNorm{.activation = Activation::relu6}, Pool2D{.kernel = 2}, LRN{.n = 3}},
                     DType::float32),
          network_of({3}, {Dense{.n_out = 2, .activation = Activation::gelu}, Dropout{0.25},
                           Output{.n_out = 1, .activation = Activation::swish, .loss = Loss::mse}}),
          NetworkConfig::builder()
              .input({1, 4, 4})
              .updater(Adam{cosine})
              .layer(DepthwiseConv2D{.multiplier = 2, .kernel = 2, .stride = 2}, {"a"})
              .layer(ActivationLayer{Activation::elu}, {"b"})
              .layer(Add{}, {.name = "c", .inputs = {"a", "b"}})
              .layer(TileAssembly{2}, {.name = "d", .inputs = {"a", "b", "c", "a"}})
              .layer(Pool2D{.mode = PoolMode::avg, .kernel = 3, .stride = 1, .padding = 1}, {"e"})
              .layer(Concat{}, {.inputs = {"d", "e"}})
              .layer(GlobalPool{})
              .layer(Output{.n_out = 2})
              .build(),
          network_of({2, 6}, {Conv1D{.n_out = 2, .kernel = 2, .padding = Padding1D::causal()},
                              Pool1D{.kernel = 2}, GRU{.n_out = 1, .bidirectional = true},
                              LSTM{.n_out = 1, .keep = Keep::last}}),
          network_of({3}, {Embedding{.vocabulary = 3, .n_out = 2}, PositionEmbedding{}, LayerNorm{},
                           Attention{.heads = 2, .causal = true}, LossLayer{}})};
}

void save(const NetworkConfig& config, const std::filesystem::path& path) {
  MultiLayerNetwork network(config, {.threads = 1});
  network.fit(random_data(config, 2));
  network.save(path);
}

std::string npy_of(const std::string& type, const char* is_fortran, std::size_t bytes) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': (2, 3), }}\n", type, is_fortran);
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header +
         std::string(6 * bytes, '\1');
}

/// Sizes that the graph computes, and padding apart from its window, as exporters write them.
converters::OnnxModel untidy_graph() {
  using converters::Sizes;
  return {.opset = 13,
          .inputs = {{.name = "x", .sizes = {1, 1, 3, 3}}},
          .outputs = {{.name = "y"}},
          .nodes = {{"Pad", {"x", "pads"}, {"p"}},
                    {"Conv", {"p", "k"}, {"c"}, {{"strides", Sizes{2, 2}}}},
                    {"Shape", {"c"}, {"s"}},
                    {"Gather", {"s", "zero"}, {"n"}},
                    {"Concat", {"n", "rest"}, {"rows"}, {{"axis", Index{0}}}},
                    {"Reshape", {"c", "rows"}, {"f"}},
                    {"Transpose", {"w"}, {"t"}},
                    {"MatMul", {"f", "t"}, {"m"}},
                    {"Add", {"m", "b"}, {"y"}}},
          .initialisers = {{"pads", Tensor({8}, Sizes{0, 0, 1, 1, 0, 0, 1, 1})},
                           {"k", Tensor({1, 1, 3, 3}, std::vector<float>(9, 1))},
                           {"zero", Tensor({1}, Sizes{0})},
                           {"rest", Tensor({1}, Sizes{-1})},
                           {"w", Tensor({2, 4}, std::vector<float>(8, 1))},
                           {"b", Tensor({2}, std::vector<float>(2, 1))}}};
}

converters::OnnxModel unrolled_graph() {
  Foreign graph({2, 1});
  const std::string x = graph.transpose("x", {1, 0, 2});
  const std::vector states = add_unrolled(graph, x, 2, {"GRU", 1, 1, 0}, true);
  add_unrolled(graph, graph.op("Concat", states, {{"axis", Index{0}}}), 2, {"LSTM", 1, 1, 0},
               false);
  return graph.file();
}

converters::OnnxModel attention_graph() {
  Foreign graph(converters::Port{.name = "x", .sizes = {converters::free_size, 3, 4}}, 17);
  const std::vector heads =
      add_heads(graph, graph.op("LayerNormalization", {"x"}), wavy_tensor({4, 12}, 0));
  const std::string scores =
      graph.op("Einsum", {heads[0], heads[1]}, {{"equation", "bhid,bhjd->bhij"}});
  graph.pick(add_weighing(graph, add_causal_mask(graph, scores), heads[2]), 1, -1);
  return graph.file();
}

std::string zip_in_parts(dl4j::Saved& saved) {
  saved.write();
  std::string bytes;
  for (const char* name : dl4j_entries) bytes.append(saved.entries[name]).append(part_separator);
  return bytes;
}

}  // namespace

Seeds config_seeds() {
  Seeds seeds;
  for (const NetworkConfig& network : tiny_networks()) seeds.push_back(Config{network}.to_json());
  for (const char* name : {"config_v1.json", "config_v1_tables.json", "checkpoint_v1.json"}) {
    seeds.push_back(read_file(source_path("tests/fixtures") / name));
  }
  for (std::string& config : proposed_configs()) seeds.push_back(std::move(config));
  return seeds;
}

Seeds safetensors_seeds() {
  const TempFolder folder;
  Seeds seeds{model_in_parts(read_file(source_path("tests/fixtures/model_v2.safetensors")))};
  for (const NetworkConfig& network : tiny_networks()) {
    save(network, folder / "model");
    seeds.push_back(model_in_parts(read_file(folder / "model")));
  }
  seeds.push_back(read_file(folder / "model"));
  for (const Seeds& more : {proposed_model_seeds(), picture_model_seeds()}) {
    seeds.insert(seeds.end(), more.begin(), more.end());
  }
  return seeds;
}

Seeds npy_seeds() {
  return {npy_of("<f4", "False", 4), npy_of(">i8", "True", 8), npy_of("|u1", "False", 1),
          npy_of("<f2", "True", 2)};
}

Seeds idx_seeds() {
  return {
      "\0\0\x08\2\0\0\0\2\0\0\0\3abcdef"s, "\0\0\x0d\1\0\0\0\2abcdefgh"s,
      // "\0\0\x08\1\0\0\0\1a", gzipped
      "\x1f\x8b\x08\0\0\0\0\0\2\3\x63\x60\xe0\x60\x64\x60\x60\x60\x4c\4\0\xe3\xe9\x14\x3d\x09\0\0\0"s};
}

Seeds image_seeds() {
  const auto picture = [](Index channels, Index bit_depth = 8) {
    return painted(
        {3, 5}, channels, [](Index y, Index x, Index c) { return (y + x + c) % 4; }, bit_depth);
  };
  const std::vector<std::uint8_t> palette(12, 99);
  const std::string colours(16, 'c');
  return {
      jpeg_of(picture(3), 6),
      webp_of(picture(4)),
      png_of(picture(4, 16), {.orientation = 6, .is_interlaced = true}),
      png_of(picture(1), {.palette = palette, .packed_bits = 2, .transparent = 1}),
      tiff_of(picture(4, 16), {.extra_sample = EXTRASAMPLE_ASSOCALPHA, .has_planes = true}),
      tiff_of(picture(2), {.compression = COMPRESSION_LZW, .orientation = 6, .has_tiles = true}),
      tiff_of(picture(1), {.packed_bits = 2, .palette = palette, .pages = 2}),
      tiff_of(picture(1), {.is_big_endian = true, .float_divisor = 4}),
      tiff_of(picture(4), {.photometric = PHOTOMETRIC_SEPARATED}),
      bmp_of({2, 1}, "bgr.BGR."),
      bmp_of({-1, 2}, "abcd",
             {.header_bytes = 56,
              .bits = 16,
              .compression = 3,
              .table = "\0\xf\0\0\xf0\0\0\0\xf\0\0\0\0\xf0"s}),
      bmp_of({1, 8}, "bits", {.header_bytes = 12, .bits = 1, .table = colours}),
      bmp_of({2, 4}, "\4\x12\0\0\0\3\x12\x30\0\1"s,
             {.bits = 4, .compression = 2, .table = colours}),
      gif_of(picture(1), {.transparent = 1, .frames = 2})};
}

Seeds table_seeds() {
  return {"x,town,y\n0.5,Zürich,no\n1500.5,Bern,yes\n",
          "sep=;\r\nx;town;price\r\n0,5;Zürich;1e3\r\n1 500,5;Bern;-2\r\n",
          "\xef\xbb\xbfReport,,\n,,\nx,town,y\n50%,\"Zü\"\"\nrich\",0\n\"$1,500.50\",Bern,1\n",
          "\xff\xfex\0\t\0t\0\t\0y\0\n\0"
          "1\0\t\0a\0\t\0n\0\n\0"
          "2\0\t\0b\0\t\0p\0"s};
}

Seeds onnx_seeds() {
  const TempFolder folder;
  const auto onnx = folder / "model.onnx";
  Seeds seeds;
  for (const auto& graph : {untidy_graph(), unrolled_graph(), attention_graph()}) {
    converters::write_onnx(onnx, graph);
    seeds.push_back(read_file(onnx));
  }
  for (const NetworkConfig& network : tiny_networks()) {
    save(network, folder / "model");
    export_onnx(folder / "model", onnx);
    seeds.push_back(read_file(onnx));
    converters::OnnxModel bare = converters::read_onnx(onnx);
    bare.metadata.clear();  // so that the nodes are translated
    bare.inputs.front().sizes = converters::sizes_of(network.input.batched(2));
    converters::write_onnx(onnx, std::move(bare));
    seeds.push_back(read_file(onnx));
  }
  return seeds;
}

Seeds dl4j_seeds() {
  using namespace dl4j;
  Saved convolutional{
      .rule = updater("Adam",
                      {{"learningRate", 0.5}, {"beta1", 0.5}, {"beta2", 0.75}, {"epsilon", 1e-8}})};
  add_convolutional_layers(convolutional);
  convolutional.entries["updaterState.bin"] = nd4j_row(counting(76));

  const Json rates =
      schedule("Map", {{"scheduleType", "ITERATION"}, {"values", {{"0", 1}, {"2", 0.5}}}});
  Saved dense{.rule = updater("Nesterovs", {{"learningRateSchedule", rates}, {"momentum", 0.5}})};
  dense.add("DenseLayer", "ReLU", {{"nin", 2}, {"nout", 1}});
  dense.add_output(1, 1, "Identity", "L2");
  for (const int i : {0, 1}) {
    dense.layer(i)["regularization"] = {penalty("L2Regularization", "l2", 0.25)};
  }
  dense.network["iterationCount"] = 2;
  dense.entries = {
      {"coefficients.bin", nd4j_row(wavy(5, 0))},
      {"normalizer.bin", java_text("NORMALIZER") + big_endian(1, 4) + java_text("STANDARDIZE") +
                             big_endian(0, 1) + nd4j_row({1, 2}) + nd4j_row({2, 8})}};

  Saved recurrent{.rule = dense.rule};
  add_recurrent_layers(recurrent);
  recurrent.entries["updaterState.bin"] = nd4j_row(counting(42));

  Saved wrapped;
  wrapped.add("EmbeddingSequenceLayer", "TanH", {{"nin", 2}, {"nout", 1}, {"inputLength", 4}});
  wrapped.add("Convolution1DLayer", "ReLU",
              {{"nin", 1}, {"nout", 1}, {"kernelSize", {2, 1}}, {"convolutionMode", "Same"}});
  wrapped.add("LSTM", "TanH", {{"nin", 1}, {"nout", 1}});
  wrapped.wrap(2, "ADD");
  wrapped.wrap(2, "LastTimeStep");
  wrapped.add_output(1, 2, "Softmax", "MCXENT");
  wrapped.entries["coefficients.bin"] = nd4j_row(wavy(33, 0));
  return {zip_in_parts(convolutional), zip_in_parts(dense), zip_in_parts(recurrent),
          zip_in_parts(wrapped)};
}

}  // namespace lamina::test::fuzz
