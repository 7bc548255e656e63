// A proposal for images whose folders are their classes.

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "loaders/images/folder_sets.hpp"
#include "loaders/names.hpp"
#include "training/propose/image_draft.hpp"

namespace lamina::training {
namespace {

/// Surveys a folder, and then fills a draft in.
class ImageProposer : ImageDraft {
 public:
  ImageProposer(const std::string& folder, const ProposeOptions& options)
      : ImageDraft(options), root_(folder) {
    find_sets();
    survey();
  }

  Draft propose() && {
    const Index examples = std::ssize(train_.files);
    draft_.findings["examples"] = examples;
    draft_.lines.push_back(
        fmt::format("{} images in {}", examples, printable(train_path_.string())));
    draft_.add_classes(train_.classes, train_.labels);
    add_sizes();
    add_sets();
    add_network_for(ImageLabels::classes, std::ssize(train_.classes), listed_images());
    add_folder_rule();
    add_reading_rules();
    return std::move(draft_);
  }

 private:
  static bool never_classes(const std::vector<std::string>& /*names*/) { return false; }

  void find_sets() {
    // The survey keeps all that a file holds, and goes on past those that it cannot read.
    const ImageOptions wanted = overridden_images({{"bit_depth", 16}, {"unreadable", "skip"}});
    DataConfig data{.train = DataSource{.type = DataFormat::image_folder, .path = root_}};
    data.images.bit_depth = wanted.bit_depth;
    data.images.unreadable = wanted.unreadable;
    data.images.subfolders = wanted.subfolders;
    FolderSets found = with_folder_sets(data, never_classes);
    warn(found.warnings);
    sets_ = std::move(found.data);
    train_path_ = sets_.train.value_or(DataSource{}).path;
    const std::optional<DataSource>& other = sets_.validation ? sets_.validation : sets_.test;
    if (train_path_ != root_ || !other) return;
    throw InputError(
        fmt::format("{}: it holds sets, but none for training; give the one to train on, as {}",
                    root_.string(), other->path.string()));
  }

  void survey() {
    ImageFolder listed = list_image_folder(train_path_);
    if (listed.classes.size() < 2) {
      warn(listed.warnings);
      const std::filesystem::path only = train_path_ / listed.classes.front();
      const bool wraps_classes =
          std::filesystem::is_directory(only) && folders_in(only).size() >= 2;
      throw InputError(
          fmt::format("{}: the only class is {}; give a folder that holds a folder for each of two "
                      "or more classes{}",
                      train_path_.string(), in_quotes(listed.classes.front()),
                      wraps_classes ? ", such as " + only.string() : ""));
    }
    sample_ = sample_of(listed.files, threads_);
    survey_sets(sets_, small_input(), {{Output{.n_out = std::ssize(listed.classes)}}});
    train_ = survey_.without_unreadable(std::move(listed));
    for (Index id = 0; id < std::ssize(train_.classes); ++id) {
      if (std::ranges::binary_search(train_.labels, id)) continue;
      throw InputError(
          fmt::format("{}: no image of this class can be read; replace them, or remove the folder",
                      (train_path_ / train_.classes[id]).string()));
    }
    files_ = train_.files;
    choose_input(base_ ? Extent{base_->input()[1], base_->input()[2]} : small_input());
  }

  [[nodiscard]] std::vector<ListedImage> listed_images() const {
    std::vector<ListedImage> images;
    images.reserve(train_.files.size());
    for (std::size_t i = 0; i < train_.files.size(); ++i) {
      images.push_back({train_.files[i], train_.labels[i]});
    }
    return images;
  }

  [[nodiscard]] Json source_for(const std::filesystem::path& set) const {
    // That rule is written too, and holds for the folder that was given.
    const bool is_by_rule = sets_.images.subfolders == Subfolders::sets;
    return {{"type", "image_folder"}, {"path", path_in_config(is_by_rule ? root_ : set, options_)}};
  }

  void add_set(const char* name, const DataSource& source) {
    draft_.data[name] = source_for(source.path);
    const ImageFolder folder = survey_.without_unreadable(list_image_folder(source.path));
    draft_.lines.push_back(fmt::format("{}: {} images in {}", name, folder.files.size(),
                                       printable(source.path.string())));
  }

  void add_sets() {
    draft_.data["train"] = source_for(train_path_);
    if (sets_.validation) {
      add_set("validation", *sets_.validation);
    } else {
      draft_.add_split(train_.labels);
    }
    if (sets_.test) add_set("test", *sets_.test);
  }

  /// So that training does not ask again whether the classes' own folders make them sets.
  void add_folder_rule() {
    const FolderSets again = with_folder_sets(sets_, never_classes);
    if (again.warnings.empty() && again.data.train.value_or(DataSource{}).path == train_path_)
      return;
    images()["subfolders"] = "classes";
  }

  std::filesystem::path root_;
  DataConfig sets_;
  std::filesystem::path train_path_;
  /// The training images that can be read.
  ImageFolder train_;
};

}  // namespace

Draft propose_for_images(const std::string& folder, const ProposeOptions& options) {
  if (!options.label.empty() || options.is_regression) {
    throw InputError(
        folder +
        ": is a folder, whose own folders are the classes; a label and a task are for a table");
  }
  return ImageProposer(folder, options).propose();
}

}  // namespace lamina::training
