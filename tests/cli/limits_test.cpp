// The program, in 1 GB of address space, refuses input past each limit and names that limit.

#include <fmt/format.h>
#include <zlib.h>

#include <cstdint>

#include <catch2/catch.hpp>

#include "core/limits.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using namespace std::string_literals;

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string bytes_of(std::uint64_t value, int count, bool is_big_endian = false) {
  std::string bytes;
  for (int i = 0; i < count; ++i) {
    bytes += static_cast<char>(value >> (8 * (is_big_endian ? count - 1 - i : i)));
  }
  return bytes;
}

std::string png_chunk(const std::string& type_and_data) {
  const auto* data = reinterpret_cast<const Bytef*>(type_and_data.data());
  return bytes_of(type_and_data.size() - 4, 4, true) + type_and_data +
         bytes_of(crc32_z(0, data, type_and_data.size()), 4, true);
}

class Capped : public TempFolder {
 public:
  Capped() {
    MultiLayerNetwork(network_of({1, 2, 2}, {}), {.threads = 1}).save(*this / "m.safetensors");
  }

  [[nodiscard]] Outcome capped(const std::string& arguments) const {
    // The sanitizers reserve terabytes. The time limit is there for a hang.
#ifdef LAMINA_SANITIZED
    const char* cap = "timeout 300";
#else
    const char* cap = "ulimit -v 1000000 && timeout 60";
#endif
    return lamina(arguments + " --helpers cpu --threads 1", cap);
  }
  [[nodiscard]] std::string refusal(const std::string& arguments) const {
    const Outcome outcome = capped(arguments);
    CAPTURE(arguments, outcome.err);
    CHECK(outcome.status == 2);
    return outcome.err;
  }
  [[nodiscard]] std::string config_refusal(std::string_view text) const {
    write("c.json", text);
    return refusal("summary c.json");
  }
  [[nodiscard]] std::string network_refusal(std::string_view input, std::string_view layers,
                                            Index outputs = 2) const {
    return config_refusal(fmt::format(
        R"({{"network": {{"input": [{}], "layers": [{} {{"type": "output", "n_out": {}}}]}}}})",
        input, layers, outputs));
  }
  /// The rest is a hole, which takes no room on the disk.
  void write_long(const char* name, std::string_view start, std::size_t size) const {
    write(name, start);
    std::filesystem::resize_file(*this / name, size);
  }
};

}  // namespace

TEST_CASE_METHOD(Capped, "JSON past a limit is refused") {
  write_long("c.json", "{", 8 * limits::gibibyte);
  CHECK_THAT(refusal("summary c.json"), Contains("limit is 16.0 MiB"));
  CHECK_THAT(config_refusal(repeated("[", 1'000'000)), Contains("limit of 32 levels"));
  CHECK_THAT(config_refusal(fmt::format("[{}0]", repeated("0,", limits::json_values))),
             Contains("limit of 2000000 values"));
  std::string keys = "{";
  for (std::size_t key = 0; key <= limits::json_keys; ++key) keys += fmt::format("\"{}\":0,", key);
  CHECK_THAT(config_refusal(keys), Contains("limit of 1000 keys"));
}

TEST_CASE_METHOD(Capped, "a network past a limit is refused") {
  CHECK_THAT(network_refusal("4", repeated(R"({"type": "lrn"},)", limits::layers)),
             Contains("limit of 10000 layers"));
  CHECK_THAT(network_refusal("4", fmt::format(R"({{"type": "add", "inputs": [{}"input"]}},)",
                                              repeated(R"("input",)", limits::connections))),
             Contains("limit of 40000 inputs"));
  CHECK_THAT(network_refusal("4", fmt::format(R"({{"type": "lrn", "name": "{}"}},)",
                                              repeated("n", limits::name_bytes + 1))),
             Contains("limit of 1024 bytes"));
  CHECK_THAT(network_refusal("4", "", limits::outputs + 1), Contains("limit of 1048576 outputs"));
  CHECK_THAT(network_refusal("3, 100000, 100000", ""), Contains("limit of 2^31 - 1 values"));
  CHECK_THAT(network_refusal("2147483647, 2147483647, 2147483647", ""), Contains("limit"));
  CHECK_THAT(
      network_refusal("1, 4, 4",
                      R"({"type": "conv2d", "n_out": 1, "kernel": 3000, "padding": "same"},)"),
      Contains("limit of 4194304 values"));
}

TEST_CASE_METHOD(Capped, "a model past a limit is refused") {
  write_long("long.safetensors", bytes_of(limits::gibibyte, 8) + "{", 2 * limits::gibibyte);
  CHECK_THAT(refusal("summary long.safetensors"), Contains("limit of 32.0 MiB"));
  const std::string nested = fmt::format("{{\"a\":{}", repeated("[", 1'000'000));
  write("deep.safetensors", bytes_of(nested.size(), 8) + nested);
  CHECK_THAT(refusal("summary deep.safetensors"), Contains("limit of 32 levels"));
}

TEST_CASE_METHOD(Capped, "data past a limit is refused") {
  write_long("x.npy", "\x93NUMPY\2\0"s + bytes_of(limits::gibibyte, 4), 2 * limits::gibibyte);
  CHECK_THAT(refusal("predict m.safetensors x.npy"), Contains("limit of 64.0 KiB"));

  const std::string header = "\0\0\x08\2"s + repeated(bytes_of(1'000'000, 4, true), 2);
  gzFile zipped = gzopen((*this / "x.gz").c_str(), "wb");
  gzwrite(zipped, header.data(), header.size());
  gzclose(zipped);
  CHECK_THAT(refusal("predict m.safetensors x.gz"), Contains("limit of 16.0 GiB"));

  const std::string sides = repeated(bytes_of(60'000, 4, true), 2);
  write("wide.png",
        "\x89PNG\r\n\x1a\n"s + png_chunk("IHDR" + sides + "\x08\0\0\0\0"s) + png_chunk("IDAT0"));
  CHECK_THAT(refusal("predict m.safetensors wide.png"), Contains("limit of 134217728 pixels"));
  write_long("long.png", "\x89PNG\r\n\x1a\n", limits::gibibyte);
  CHECK_THAT(refusal("predict m.safetensors long.png"), Contains("limit of 512.0 MiB"));

  write_long("long.csv", "x,y\n", 2 * limits::gibibyte);
  CHECK_THAT(refusal("init long.csv --label y --out c.json"), Contains("limit of 1.0 GiB"));
  write("wide.csv", repeated("x,", 1'000'000) + "y\n1,2\n");
  CHECK_THAT(refusal("init wide.csv --label y --out c.json"), Contains("limit of 100000 columns"));
}

#ifndef LAMINA_SANITIZED
TEST_CASE_METHOD(Capped, "what would not fit in memory is refused before it is read") {
  const std::string header =
      R"({"w":{"dtype":"U8","shape":[4000000000],"data_offsets":[0,4000000000]}})";
  write_long("w.safetensors", bytes_of(header.size(), 8) + header, 4'000'000'008 + header.size());
  CHECK_THAT(refusal("summary w.safetensors"), Contains("that free memory sets"));
  write_long("x.idx", "\0\0\x08\2"s + bytes_of(1'000'000'000, 4, true) + bytes_of(4, 4, true),
             4'000'000'012);
  CHECK_THAT(refusal("predict m.safetensors x.idx"), Contains("that free memory sets"));
}

TEST_CASE_METHOD(Capped, "in a small address space, only the reference is refused") {
  const auto within = [&](Index kibibytes, const std::string& arguments) {
    return lamina(arguments, fmt::format("ulimit -v {} && timeout -s KILL 60", kibibytes));
  };
  const NetworkConfig config = network_of({300}, {Dense{.n_out = 600}}, DType::float32);
  MultiLayerNetwork(config).save(*this / "wide.safetensors");
  write_npy(*this / "x.npy", random_data(config, 50).features);
  CHECK(within(250'000, "--version").status == 0);
  const std::string predict = "predict wide.safetensors x.npy --helpers cpu";
  CHECK(within(250'000, predict).out == run(predict));
  CHECK_THAT(within(250'000, predict + " --threads 100").err, Contains("ulimit -v"));

  // OpenBLAS would try for ever at any size that held its code but not all of its buffers.
  const std::string validate = "validate wide.safetensors --helpers cpu --threads 3";
  CHECK(within(250'000, validate).status == 2);
  for (Index kibibytes = 250'000; kibibytes < 900'000; kibibytes += 50'000) {
    const Outcome outcome = within(kibibytes, validate);
    CAPTURE(kibibytes, outcome.status, outcome.err);
    if (outcome.status != 0) CHECK_THAT(outcome.err, Contains("ulimit -v"));
  }
  CHECK(within(900'000, validate).status == 0);
}
#endif

TEST_CASE_METHOD(Capped, "without OpenBLAS, only the reference is unavailable") {
  const char* without = "LAMINA_OPENBLAS=./missing.so";
  CHECK(lamina("bench m.safetensors --helpers cpu", without).status == 0);
  const Outcome outcome = lamina("validate m.safetensors --helpers cpu", without);
  CHECK(outcome.status == 3);
  CHECK_THAT(outcome.err, Contains("install libopenblas0-openmp"));
}

TEST_CASE_METHOD(Capped, "100,000 classes are evaluated without a square of that side") {
  const NetworkConfig config = network_of({2}, {Output{.n_out = 100'000}}, DType::float32);
  MultiLayerNetwork(config, {.threads = 1}).save(*this / "many.safetensors");
  const DataSet data = random_data(config, 5);
  write_npy(*this / "x.npy", data.features);
  write_npy(*this / "y.npy", data.labels);
  write("c.json",
        Config{config, {.test = DataSource{.features = "x.npy", .labels = "y.npy"}}}.to_json());
  const Outcome outcome = capped("eval many.safetensors c.json --json");
  CAPTURE(outcome.err);
  CHECK(outcome.out.find("confusion_cells") != std::string::npos);
}

}  // namespace lamina::test
