// usage: lamina_cudnn_probe record FILE | replay FILE | graphs | networks SEED |
//                            sequences SEED | blocks SEED | auto CONFIG
// `record` runs the probes on the cuDNN helpers and writes their vectors. `replay` checks the
// reference and the cuDNN helpers against vectors from a GPU. `graphs` checks that the probes'
// networks train alike with and without CUDA graphs. `networks` validates the helpers on ten random
// networks, from this seed on, `sequences` on ten for sequences, and `blocks` on ten of blocks.
// `auto` shows that the check before first use keeps a config's network on the GPU, and keeps its
// graph.

#include <fmt/core.h>

#include <filesystem>

#include <lamina/error.hpp>
#include <lamina/validation.hpp>
#include "core/half.hpp"
#include "cudnn_helpers/runtime/loader.hpp"
#include "nn/plan/backends.hpp"
#include "tests/cudnn_helpers/probes.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/random_networks.hpp"

namespace lamina::test {
namespace {

constexpr int exit_failed = 1;
constexpr int exit_bad_input = 2;
constexpr int exit_skipped = 77;

const Backend& helpers(const CudnnOptions& options = {}, Storage storage = Storage::full) {
  const auto found = cudnn_backend(options, storage);
  if (const auto* obstacle = std::get_if<std::string>(&found)) throw Error(*obstacle);
  return *std::get<const Backend*>(found);
}

bool report(const Backend& backend, const std::vector<Finding>& findings) {
  fmt::print("{}: {}\n", backend.name(), backend.description());
  bool all_hold = !findings.empty();
  for (const auto& [probe, claim, problem] : findings) {
    fmt::print("{} {:<26} {}\n", problem.empty() ? "holds" : "FAILS", probe, claim);
    if (problem.empty()) continue;
    fmt::print("      {}\n", problem);
    all_hold = false;
  }
  return all_hold;
}

int record_to(const std::filesystem::path& path) {
  const Recording recording = record(helpers);
  write_safetensors(path, recording.vectors);
  return report(helpers(), recording.findings) ? 0 : exit_failed;
}

int check_graphs() { return report(helpers(), compare_graphs(helpers)) ? 0 : exit_failed; }

int validate_networks(NetworkConfig (*draw)(std::uint64_t, DType), std::uint64_t first_seed) {
  std::vector<Finding> findings;
  for (std::uint64_t seed = first_seed; seed < first_seed + 10; ++seed) {
    for (const auto& [dtype, precision] : {std::pair(DType::float64, Precision::full),
                                           {DType::float32, Precision::full},
                                           {DType::float32, Precision::bfloat16},
                                           {DType::float32, Precision::float16}}) {
      const NetworkConfig network = draw(seed, dtype);
      const ValidationReport verdict =
          validate(network, {{.helpers = Helpers::cudnn, .batch_size = 4}},
                   {.threads = 1, .precision = precision});
      findings.push_back({fmt::format("{}.{}.{}", seed, to_string(dtype), name_of(precision)),
                          "it passes the validator",
                          verdict.passed() ? "" : verdict.to_text() + network.to_json()});
    }
  }
  return report(helpers(), findings) ? 0 : exit_failed;
}

int check_automatic(const std::filesystem::path& path) {
  NetworkConfig config = Config::load(path).network;
  config.dtype = DType::float32;
  std::vector<Finding> findings;
  for (const Precision precision : {Precision::full, Precision::bfloat16, Precision::float16}) {
    const MultiLayerNetwork network(config, {.precision = precision});
    std::string problem;
    for (const std::string& warning : network.warnings()) problem += warning + "\n";
    for (const Assignment& layer : engine_of(network).blueprint().assignments) {
      for (const std::string& reason : layer.passed_over) problem += reason + "\n";
    }
    findings.push_back(
        {std::string(name_of(precision)), "auto trusts the GPU with every layer", problem});
  }
  return report(helpers(), findings) ? 0 : exit_failed;
}

int replay_from(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) {
    fmt::print("skipped: no GPU has recorded {} yet; see scripts/gpu-check\n", path.string());
    return exit_skipped;
  }
  Safetensors vectors = read_safetensors(path);
  const std::string source = vectors.metadata["source"];
  if (source.empty() || source.find("stand-in") != std::string::npos) {
    throw InputError(fmt::format("{} was not recorded on a GPU", path.string()));
  }
  fmt::print("recorded on {}\n", source);
  const bool reference_agrees = report(reference_backend(), replay(vectors, reference_for_all));
  return report(helpers(), replay(vectors, helpers)) && reference_agrees ? 0 : exit_failed;
}

}  // namespace
}  // namespace lamina::test

int main(int argc, char** argv) {
  using namespace lamina::test;
  try {
    const std::string_view command = argc == 3 ? argv[1] : "";
    if (command == "record") return record_to(argv[2]);
    if (command == "replay") return replay_from(argv[2]);
    if (command == "networks") return validate_networks(random_network, std::stoul(argv[2]));
    if (command == "sequences")
      return validate_networks(random_sequence_network, std::stoul(argv[2]));
    if (command == "blocks") return validate_networks(random_block_network, std::stoul(argv[2]));
    if (command == "auto") return check_automatic(argv[2]);
    if (argc == 2 && std::string_view(argv[1]) == "graphs") return check_graphs();
    std::fputs(
        "usage: lamina_cudnn_probe record FILE | replay FILE | graphs | networks SEED | "
        "sequences SEED | blocks SEED | auto CONFIG\n",
        stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return exit_bad_input;
}
