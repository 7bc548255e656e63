#include "tests/support/dl4j.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "tests/support/networks.hpp"

namespace lamina::test::dl4j {

std::string big_endian(std::uint64_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string java_text(const std::string& text) { return big_endian(text.size(), 2) + text; }
std::string java_double(double value) { return big_endian(std::bit_cast<std::uint64_t>(value), 8); }

std::string nd4j_row(const Numbers& values) {
  const std::uint64_t size = values.size();
  std::string bytes = java_text("MIXED_DATA_TYPES") + big_endian(8, 8) + java_text("LONG");
  for (const std::uint64_t number : std::vector<std::uint64_t>{2, 1, size, size, 1, 0, 1, 'c'}) {
    bytes += big_endian(number, 8);
  }
  bytes += java_text("MIXED_DATA_TYPES") + big_endian(size, 8) + java_text("DOUBLE");
  for (const double value : values) bytes += java_double(value);
  return bytes;
}

Json java(std::string_view name, Json fields) {
  fields["@class"] = fmt::format("org.{}", name);
  return fields;
}

Json updater(std::string_view name, const Json& fields) {
  return java(fmt::format("nd4j.linalg.learning.config.{}", name), fields);
}

Json schedule(std::string_view name, const Json& fields) {
  return java(fmt::format("nd4j.linalg.schedule.{}Schedule", name), fields);
}

Json penalty(std::string_view name, const char* key, double value) {
  return java(fmt::format("nd4j.linalg.learning.regularization.{}", name),
              {{key, schedule("Fixed", {{"value", value}})}});
}

void write_zip(const std::filesystem::path& path, const Entries& entries, bool compresses) {
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : entries) {
    const zip_int64_t index = zip_file_add(
        archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    if (!compresses) zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive) != 0) throw std::runtime_error("cannot write " + path.string());
}

void Saved::add(std::string_view kind, std::string_view activation, Json fields) {
  fields["activationFn"] =
      java(fmt::format("nd4j.linalg.activations.impl.Activation{}", activation));
  fields["iupdater"] = rule;
  network["confs"].push_back(
      {{"seed", -7},
       {"layer", java(fmt::format("deeplearning4j.nn.conf.layers.{}", kind), fields)}});
}

void Saved::add_output(Index inputs, Index outputs, std::string_view activation,
                       std::string_view loss, std::string_view kind) {
  add(kind, activation,
      {{"nin", inputs},
       {"nout", outputs},
       {"lossFn", java(fmt::format("nd4j.linalg.lossfunctions.impl.Loss{}", loss))}});
}

void Saved::wrap(std::size_t i, const std::string& wrapper) {
  const std::string package = "deeplearning4j.nn.conf.layers.recurrent.";
  layer(i) = wrapper == "LastTimeStep"
                 ? java(package + wrapper, {{"underlying", layer(i)}})
                 : java(package + "Bidirectional",
                        {{"mode", wrapper}, {"fwd", layer(i)}, {"bwd", layer(i)}});
}

void Saved::write() {
  entries["configuration.json"] = network.dump();
  write_zip(folder / "in.zip", entries);
}

Model Saved::convert(const ImportOptions& options) {
  write();
  import_deeplearning4j(folder / "in.zip", folder / "out.safetensors", options);
  return read_model(folder / "out.safetensors");
}

std::string Saved::refusal(const ImportOptions& options) {
  return input_error_of([&] { convert(options); });
}

Numbers Saved::outputs(const Numbers& example) const {
  return values_of(MultiLayerNetwork::load(folder / "out.safetensors", {.threads = 1})
                       .output(Tensor({1, std::ssize(example)}, example)));
}

Numbers counting(std::size_t count, double first) {
  Numbers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Numbers wavy(std::size_t count, double phase) {
  Numbers values = counting(count, phase);
  for (double& value : values) value = std::sin(1.7 * value) / 2;
  return values;
}

void add_convolutional_layers(Saved& saved) {
  const Json dropout = java("deeplearning4j.nn.conf.dropout.Dropout", {{"p", 0.75}});
  saved.add("ConvolutionLayer", "TanH", {{"nin", 1}, {"nout", 4}, {"kernelSize", {2, 2}}});
  saved.add("BatchNormalization", "Sigmoid", {{"nout", 4}, {"eps", 0.01}, {"useLogStd", true}});
  saved.add("LocalResponseNormalization", "Identity",
            {{"k", 1.5}, {"n", 2.0}, {"alpha", 0.3}, {"beta", 0.6}});
  saved.add("SubsamplingLayer", "Identity",
            {{"poolingType", "AVG"},
             {"kernelSize", {2, 2}},
             {"stride", {2, 2}},
             {"convolutionMode", "Strict"},
             {"idropout", dropout}});
  saved.add_output(4, 2, "Softmax", "MCXENT");
  saved.layer(4)["idropout"] = dropout;
  saved.network["inputPreProcessors"]["4"] =
      java("deeplearning4j.nn.conf.preprocessor.CnnToFeedForwardPreProcessor",
           {{"numChannels", 4}, {"inputHeight", 1}, {"inputWidth", 1}});
  saved.entries["coefficients.bin"] = nd4j_row(wavy(46, 0));
}

void add_recurrent_layers(Saved& saved) {
  saved.add("EmbeddingSequenceLayer", "Identity", {{"nin", 3}, {"nout", 2}, {"hasBias", true}});
  saved.add("LSTM", "TanH", {{"nin", 2}, {"nout", 1}});
  saved.add("DenseLayer", "TanH", {{"nin", 1}, {"nout", 3}});
  saved.add_output(3, 3, "Softmax", "MCXENT", "RnnOutputLayer");
  saved.network.update(
      {{"backpropType", "TruncatedBPTT"}, {"tbpttFwdLength", 2}, {"tbpttBackLength", 2}});
  saved.entries["coefficients.bin"] = nd4j_row(wavy(42, 0));
}

}  // namespace lamina::test::dl4j
