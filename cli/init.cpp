#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "commands/init.hpp"

namespace lamina::cli {

int init(const InitOptions& options) {
  if (options.out.empty()) throw InputError("--out is empty; name the config to write");
  // --label takes all the words after it, and so also DATA, if that comes last.
  std::vector<std::string> labels = options.labels;
  std::string data = options.data;
  if (data.empty() && labels.size() > 1) {
    data = labels.back();
    labels.pop_back();
  }
  if (data.empty()) throw InputError("DATA is required; give a folder of images, a CSV or a text");
  if (labels.empty()) labels.emplace_back();
  ProposeOptions settings{.out = options.out,
                          .label = labels.front(),
                          .pretrained = options.pretrained,
                          .overrides = overrides_of(options),
                          .text = options.text,
                          .sequence = options.sequence,
                          .forecast = options.forecast,
                          .unfreeze = options.unfreeze,
                          .masks = options.masks,
                          .targets = options.targets,
                          .unlabelled = options.unlabelled,
                          .tiles = options.tiles,
                          .images = options.images,
                          .more_labels = {labels.begin() + 1, labels.end()},
                          .group = options.group,
                          .time = options.time,
                          .minutes = options.minutes};
  if (!options.task.empty()) settings.is_regression = options.task == "regression";
  if (options.threads > 0) settings.threads = options.threads;
  const Proposal proposal = commands::init(console(), data, settings);
  if (options.json) {
    Json findings = Json::parse(proposal.findings_json);
    findings["config"] = options.out;
    if (!proposal.backup.empty()) findings["backup"] = proposal.backup.string();
    print_json(findings);
    return exit_success;
  }
  print_line(with_flags(proposal.findings_text));
  if (!proposal.backup.empty()) {
    print_line(fmt::format("kept the earlier {} as {}", terminal_safe(options.out),
                           terminal_safe(proposal.backup.string())));
  }
  print_line(fmt::format("wrote {}, for lamina train", terminal_safe(options.out)));
  return exit_success;
}

}  // namespace lamina::cli
