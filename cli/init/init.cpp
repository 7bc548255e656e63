#include <fmt/format.h>

#include <algorithm>

#include "cli/console.hpp"
#include "cli/init/proposal.hpp"
#include "core/files.hpp"
#include "loaders/images/folder.hpp"
#include "nn/config/config_json.hpp"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

/// A layer or a source on a line of its own, and all that is inside those on that line.
std::string laid_out(const Json& json, int depth = 0) {
  if (!json.is_structured()) return dump_json(json);
  std::vector<std::string> parts;
  for (const auto& item : json.items()) {
    const std::string key = json.is_object() ? dump_json(item.key()) + ": " : "";
    parts.push_back(key + laid_out(item.value(), depth + 1));
  }
  const std::string_view brackets = json.is_object() ? "{}" : "[]";
  const bool is_open =
      std::ranges::any_of(json, &Json::is_object) && (depth < 2 || json.is_array());
  if (!is_open) return fmt::format("{}{}{}", brackets[0], fmt::join(parts, ", "), brackets[1]);
  const std::string start = fmt::format("\n{:{}}", "", 2 * depth + 2);
  return fmt::format("{}{}{}{}{}", brackets[0], start, fmt::join(parts, "," + start),
                     start.substr(0, start.size() - 2), brackets[1]);
}

void check_paths(const InitOptions& options) {
  std::error_code ignored;
  if (!fs::exists(options.data, ignored)) {
    throw InputError(options.data + ": there is no such file or folder; check the path");
  }
  if (fs::is_regular_file(options.data, ignored) && is_meant_as_image(options.data)) {
    throw InputError(options.data +
                     ": this is one image; give a folder that holds a folder for each class");
  }
  if (!options.pretrained.empty() && !fs::is_directory(options.data, ignored)) {
    throw InputError(options.data +
                     ": --pretrained is for a folder of images; to go on with a model of a table, "
                     "give its file as a config's \"network\"");
  }
  if (fs::equivalent(options.pretrained, options.out, ignored)) {
    throw InputError(options.out + ": --out would replace the model; give the config another name");
  }
  if (fs::equivalent(options.data, options.out, ignored)) {
    throw InputError(options.out + ": --out would replace the data; give the config another name");
  }
  if (const std::string path = path_in_config(options.data, options);
      parse_json(dump_json(path)) != path) {
    throw InputError(options.data +
                     ": a config cannot hold this path, which is not UTF-8; rename it");
  }
}

}  // namespace

int init(const InitOptions& options) {
  check_paths(options);
  Proposal proposal =
      fs::is_directory(options.data) ? propose_for_images(options) : propose_for_table(options);
  const Json config = with_settings({{"format_version", config_version},
                                     {"network", proposal.network},
                                     {"data", proposal.data},
                                     {"training", proposal.training}},
                                    options);
  (void)naming("--set", [&] { return parse_config(config, {}); });
  std::error_code reported_by_writing;
  fs::create_directories(fs::path(options.out).parent_path(), reported_by_writing);
  AtomicFile file(options.out);
  file.write(laid_out(config) + "\n");
  file.commit();

  if (options.json) {
    proposal.findings["config"] = options.out;
    print_json(proposal.findings);
    return exit_success;
  }
  for (const std::string& line : proposal.lines) print_line(line);
  print_line(fmt::format("wrote {}, for lamina train", printable(options.out)));
  return exit_success;
}

}  // namespace lamina::cli
