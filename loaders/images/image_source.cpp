// Images whose folders are their classes.

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/images/image_examples.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

class ImageSource final : public Source {
 public:
  ImageSource(const DataSource& source, Opening& opening) : path_(source.path), opening_(opening) {
    naming(path_.string(), [&] { opening.require_one_position(); });
    folder_ = list_image_folder(source.path);
    std::ranges::copy(folder_.warnings, std::back_inserter(opening.data.warnings));
  }

  [[nodiscard]] std::vector<Index> strata() const override { return folder_.labels; }
  [[nodiscard]] std::optional<TaskKind> task() const override {
    return opening_.task.kind().value_or(TaskKind::classification);
  }

  void learn(const std::vector<Index>& /*rows*/) override {
    opening_.data.preprocessing.images = opening_.config.data.images;
    opening_.data.class_names =
        naming(path_.string(), [&] { return class_names_for(opening_.task, folder_.classes); });
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows, Mode mode) override {
    if (opening_.data.preprocessing.table) {
      throw InputError(path_.string() + ": the model takes a table's rows, not images; give a CSV");
    }
    const std::vector<Index> ids = class_ids();
    std::vector<ListedImage> files;
    files.reserve(rows.size());
    for (const Index row : rows) {
      files.push_back({std::move(folder_.files[row]), ids[folder_.labels[row]]});
    }
    return std::make_unique<ImageExamples>(std::move(files), ImageLabels::classes, mode, opening_);
  }

 private:
  /// The model's id for each class of this folder, which need not have them all.
  [[nodiscard]] std::vector<Index> class_ids() const {
    const auto& named = opening_.data.class_names;
    const NameIndex known(named.empty() ? class_names_for(opening_.task, {}) : named);
    std::vector<Index> ids;
    ids.reserve(folder_.classes.size());
    for (const std::string& name : folder_.classes) {
      ids.push_back(naming((path_ / name).string(), [&] { return class_id(known, name); }));
    }
    return ids;
  }

  std::filesystem::path path_;
  ImageFolder folder_;
  Opening& opening_;
};

}  // namespace

std::unique_ptr<Source> image_source(const DataSource& source, Opening& opening) {
  return std::make_unique<ImageSource>(source, opening);
}

}  // namespace lamina
