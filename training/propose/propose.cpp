#include <lamina/propose.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/images/folder.hpp"
#include "training/propose/column_split.hpp"
#include "training/propose/draft.hpp"
#include "training/propose/frame.hpp"
#include "training/propose/run_time.hpp"

namespace lamina::training {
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

fs::path backup_name(fs::path path) { return path += ".bak"; }

void check_paths(const std::string& data, const ProposeOptions& options) {
  std::error_code ignored;
  if (!fs::exists(data, ignored)) {
    throw InputError(data + ": there is no such file or folder; check the path");
  }
  if (fs::is_regular_file(data, ignored) && is_meant_as_image(data)) {
    throw InputError(data +
                     ": this is one image; give a folder that holds a folder for each class");
  }
  if (!options.pretrained.empty() && options.images.empty() && !fs::is_directory(data, ignored)) {
    throw InputError(data +
                     ": a pretrained model is for images; to go on with a model of a table, "
                     "give its file as a config's \"network\"");
  }
  if (fs::equivalent(options.pretrained, options.out, ignored)) {
    throw InputError(options.out.string() +
                     ": the config would replace the model; give it another name");
  }
  if (fs::equivalent(data, options.out, ignored) ||
      fs::equivalent(data, backup_name(options.out), ignored)) {
    throw InputError(options.out.string() +
                     ": the config would replace the data; give it another name");
  }
  if (const std::string path = path_in_config(data, options); parse_json(dump_json(path)) != path) {
    throw InputError(data + ": a config cannot hold this path, which is not UTF-8; rename it");
  }
}

void check_image_options(const std::string& data, const ProposeOptions& options) {
  const bool has_pairs = !options.masks.empty() || !options.targets.empty();
  const auto refuse_if = [](bool is_wrong, const std::string& message) {
    if (is_wrong) throw InputError(message);
  };
  refuse_if(!options.masks.empty() && !options.targets.empty(),
            "masks and targets are two jobs; choose one");
  refuse_if(has_pairs && !fs::is_directory(data),
            data + ": is a file, but masks and targets go with a folder of images; give that");
  refuse_if(has_pairs && (!options.label.empty() || options.is_regression),
            data + ": a label and a task are for a table; leave them out");
  refuse_if(options.masks.empty() && !options.unlabelled.empty(),
            "an unlabelled value is for masks; name their folder");
  refuse_if(!has_pairs && options.tiles, "tiles are for masks or targets; name their folder");
  refuse_if(!options.images.empty() && fs::is_directory(data),
            data + ": is a folder; give the table that names the images");
}

/// Returns how many of the three special jobs they ask for, which is at most one.
Index check_table_options(const ProposeOptions& options) {
  if (!options.more_labels.empty() && (!options.sequence.empty() || options.forecast != 0)) {
    throw InputError("series have one label; name one, and train a model for each");
  }
  const Index jobs = std::ranges::count(
      std::array{!options.text.empty(), !options.sequence.empty(), options.forecast != 0}, true);
  if (jobs > 1) throw InputError("text, a sequence and a forecast are three jobs; choose one");
  return jobs;
}

Draft draft_for(const std::string& data, const ProposeOptions& options) {
  check_minutes(options);
  check_image_options(data, options);
  check_split_options(data, options);
  const Index jobs = check_table_options(options);
  if (!options.images.empty()) {
    if (jobs == 0) return propose_for_image_table(data, options);
    throw InputError(data + ": text, a sequence and a forecast are not for a table of images");
  }
  if (fs::is_directory(data)) {
    const bool has_pairs = !options.masks.empty() || !options.targets.empty();
    if (jobs == 0 && has_pairs) return propose_for_pairs(data, options);
    if (jobs == 0) return propose_for_images(data, options);
    throw InputError(data + ": is a folder; text, a sequence and a forecast are for a table");
  }
  return jobs == 0 && is_plain_text(data, options) ? propose_for_text(data, options)
                                                   : propose_for_table(data, options);
}

bool have_same_content(const fs::path& left, const fs::path& right) {
  const auto size = fs::file_size(left);
  return fs::is_regular_file(right) && size == fs::file_size(right) && size <= limits::json_bytes &&
         InputFile(left).read_up_to(size) == InputFile(right).read_up_to(size);
}

/// An earlier backup may be the only copy of someone's edits, so it moves to a numbered name.
fs::path back_up(const fs::path& path) {
  fs::path backup = backup_name(path);
  try {
    if (have_same_content(path, backup)) return backup;
    if (fs::exists(backup)) {
      const auto numbered = [&](Index number) {
        return fmt::format("{}.{}", backup.string(), number);
      };
      Index number = 1;
      while (fs::exists(numbered(number))) ++number;
      fs::rename(backup, numbered(number));
    }
    fs::copy_file(path, backup);
  } catch (const fs::filesystem_error& error) {
    throw InputError(
        fmt::format("{}: the file cannot be kept as {}: {}; give the config another name",
                    path.string(), backup.string(), error.code().message()));
  }
  return backup;
}

/// Returns where the file that was there is now, or an empty path.
fs::path write_config(const fs::path& path, std::string_view text) {
  std::error_code reported_by_writing;
  fs::create_directories(path.parent_path(), reported_by_writing);
  AtomicFile file(path);
  file.write(text);
  fs::path backup = fs::is_regular_file(path, reported_by_writing) ? back_up(path) : fs::path();
  file.commit();
  return backup;
}

Proposal proposal_of(Draft draft, const ProposeOptions& options) {
  add_run_time(draft, options);
  return {.config = draft.to_config(options),
          .config_json = laid_out(draft.to_json(options)) + "\n",
          .findings_text = fmt::to_string(fmt::join(draft.lines, "\n")),
          .findings_json = dump_json(draft.findings, 2)};
}

}  // namespace

Proposal propose_for_frame(const TypedFrame& rows, const ProposeOptions& options) {
  check_table_options(options);
  check_split_choice(options);
  return proposal_of(propose_for_table(frame_path, options, &rows), options);
}

}  // namespace lamina::training

namespace lamina {

Proposal propose(const std::filesystem::path& data, const ProposeOptions& options) {
  training::check_paths(data.string(), options);
  Proposal proposal = training::proposal_of(training::draft_for(data.string(), options), options);
  if (!options.out.empty()) {
    proposal.backup = training::write_config(options.out, proposal.config_json);
  }
  return proposal;
}

}  // namespace lamina
