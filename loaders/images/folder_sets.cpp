#include "loaders/images/folder_sets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <optional>

#include "loaders/images/folder.hpp"
#include "loaders/images/pairing.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

enum class SetRole { unknown, train, validation, test, unlabelled };

SetRole role_of_word(const std::string& word) {
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, word) > 0;
  };
  if (is_among({"train", "training", "trainset", "trainval"})) return SetRole::train;
  if (is_among({"val", "valid", "validation", "valset", "dev", "eval", "evaluation"})) {
    return SetRole::validation;
  }
  if (is_among({"test", "testing", "testset", "holdout"})) return SetRole::test;
  if (is_among({"pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"})) {
    return SetRole::unlabelled;
  }
  return SetRole::unknown;
}

/// By the first word that tells, as in "seg_train", "Test 2" or "TrainImages", but not "strain".
SetRole role_of_name(const std::string& name) {
  const auto is_upper = [&](std::size_t i) { return name[i] >= 'A' && name[i] <= 'Z'; };
  const auto is_lower = [&](std::size_t i) { return name[i] >= 'a' && name[i] <= 'z'; };
  for (std::size_t start = 0, end = 0; start < name.size(); start = std::max(end, start + 1)) {
    end = start;
    while (end < name.size() && is_upper(end)) ++end;
    while (end < name.size() && is_lower(end)) ++end;
    const SetRole role = role_of_word(lower_case(name.substr(start, end - start)));
    if (role != SetRole::unknown) return role;
  }
  return SetRole::unknown;
}

/// As "2023", "2024-05-01", "batch_2" or "masks": it tells when or how the pictures were made, and
/// not what they show.
bool names_a_source(const std::string& name) {
  const std::string lower = lower_case(name);
  const std::size_t end = std::min(lower.find_first_of("0123456789 _-."), lower.size());
  const std::string_view word = std::string_view(lower).substr(0, end);
  const std::string_view number = std::string_view(lower).substr(end);
  if (number.find_first_not_of("0123456789 _-.") != std::string_view::npos) return false;
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, word) > 0;
  };
  if (word.empty()) {
    const bool has_year = number.size() >= 4 && number.find_first_of(" _-.") >= 4;
    return has_year && (number.starts_with("19") || number.starts_with("20"));
  }
  return is_among({"images", "masks", "labels", "annotations"}) ||
         (!number.empty() && is_among({"batch", "cam", "camera", "day", "part", "patient", "plate",
                                       "run", "session", "site", "week"}));
}

/// A folder that may be a set.
struct Subfolder {
  Subfolder(const fs::path& root, const std::string& folder)
      : name(folder), role(role_of_name(folder)), path(root / folder), classes(folders_in(path)) {
    // An archive often unpacks into a folder of its own name.
    if (classes != std::vector{name} || folders_in(path / name).size() < 2) return;
    path /= name;
    classes = folders_in(path);
  }

  [[nodiscard]] bool is_nested() const { return !classes.empty(); }
  [[nodiscard]] bool is_named_exactly() const {
    return role_of_word(lower_case(name)) != SetRole::unknown;
  }
  [[nodiscard]] bool holds_sets() const {
    const auto holds = [&](SetRole wanted) {
      return std::ranges::count(classes, wanted, role_of_name) > 0;
    };
    return holds(SetRole::train) && (holds(SetRole::validation) || holds(SetRole::test));
  }
  /// Whether most of its folders are among the other's.
  [[nodiscard]] bool has_classes_of(const Subfolder& other) const {
    const NameIndex known(other.classes);
    const auto is_known = [&](const std::string& found) { return known.find(found).has_value(); };
    return other.classes.size() >= 2 &&
           2 * std::ranges::count_if(classes, is_known) > std::ssize(classes);
  }

  std::string name;
  SetRole role;
  fs::path path;
  std::vector<std::string> classes;
};

struct SetFolders {
  std::optional<fs::path> train{};
  std::optional<fs::path> validation{};
  std::optional<fs::path> test{};
  std::vector<std::string> warnings{};
};

class SetFinder {
 public:
  explicit SetFinder(const fs::path& root) : root_(root), names_(folders_in(root)) {
    // Exact names come first, so that "train" wins over "train_extra".
    std::vector<Subfolder> others;
    for (const std::string& name : names_) {
      Subfolder folder(root, name);
      (folder.is_named_exactly() ? folders_ : others).push_back(std::move(folder));
    }
    std::ranges::move(others, std::back_inserter(folders_));
  }

  [[nodiscard]] SetFolders find(Subfolders rule, const CouldBeClasses& could_be_classes) const {
    if (rule == Subfolders::classes) return {};
    if (are_named_as_sets()) return as_sets(named_for_training(), rule);
    if (rule == Subfolders::sets) {
      const Subfolder* train = largest_unnamed();
      return train == nullptr ? SetFolders{} : as_sets(train, rule);
    }
    if (!are_alike()) return {.warnings = doubts_about_classes()};
    if (could_be_classes(names_) || !could_be_sets())
      return {.warnings = {guess("classes", "sets")}};
    return as_sets(largest_unnamed(), rule);
  }

 private:
  /// There are three kinds of set, and most images of each are in the folders of its classes.
  [[nodiscard]] bool could_be_sets() const {
    const auto could_be_one = [](const Subfolder& folder) {
      if (folder.is_nested() && std::ranges::all_of(folder.classes, names_a_source)) return false;
      return folder.role != SetRole::unknown ||
             2 * images_directly_in(folder.path).size() <= find_images(folder.path).size();
    };
    return std::ranges::count_if(folders_, &Subfolder::is_nested) <= 3 &&
           std::ranges::all_of(folders_, could_be_one);
  }

  /// Null if there is none.
  [[nodiscard]] const Subfolder* named_for_training() const {
    const auto found = std::ranges::find_if(folders_, [](const Subfolder& folder) {
      return folder.role == SetRole::train && folder.is_nested();
    });
    return found == folders_.end() ? nullptr : &*found;
  }

  /// Of those that hold classes, and whose names give them no other use. Null if there is none.
  [[nodiscard]] const Subfolder* largest_unnamed() const {
    if (const Subfolder* named = named_for_training()) return named;
    const Subfolder* largest = nullptr;
    std::size_t most = 0;
    for (const Subfolder& folder : folders_) {
      if (folder.role != SetRole::unknown || !folder.is_nested()) continue;
      if (const std::size_t count = find_images(folder.path).size(); count > most) {
        largest = &folder;
        most = count;
      }
    }
    return largest;
  }

  /// A class may be called "train" too, so a set's folder must hold classes and have such company.
  [[nodiscard]] bool are_named_as_sets() const {
    const Subfolder* train = named_for_training();
    if (std::ranges::all_of(folders_, &Subfolder::is_named_exactly)) {
      return std::ranges::any_of(folders_, &Subfolder::is_nested);
    }
    if (train == nullptr) return false;
    if (std::ranges::count(folders_, SetRole::unknown, &Subfolder::role) == 0) {
      return train->classes.size() >= 2;
    }
    return std::ranges::any_of(folders_, [&](const Subfolder& folder) {
      if (&folder == train || !folder.is_nested()) return false;
      if (folder.role == SetRole::unknown)
        return folders_.size() <= 3 && folder.has_classes_of(*train);
      return folder.has_classes_of(*train) ||
             (folder.is_named_exactly() && train->is_named_exactly());
    });
  }

  /// Whether all that hold folders, of which there are several, hold much the same ones. If those
  /// are named as sets, the outer ones are plainly the classes.
  [[nodiscard]] bool are_alike() const {
    const auto fullest = std::ranges::max_element(
        folders_, {}, [](const Subfolder& folder) { return folder.classes.size(); });
    Index alike = 0;
    for (const Subfolder& folder : folders_) {
      if (!folder.is_nested()) continue;
      if (!folder.has_classes_of(*fullest)) return false;
      ++alike;
    }
    return alike >= 2 && std::ranges::count(fullest->classes, SetRole::unknown, role_of_name) > 0;
  }

  [[nodiscard]] std::string guess(std::string_view taken, std::string_view other) const {
    return fmt::format(
        "{}: its folders, {}, hold folders of the same names, and are taken as {}; if they are {}, "
        "set data.images.subfolders to \"{}\"",
        root_.string(), listed(names_, 4), taken, other, other);
  }

  /// A warning if the folders, though taken as classes, have some mark of sets.
  [[nodiscard]] std::vector<std::string> doubts_about_classes() const {
    const auto doubt = [&](const std::string& reason) {
      return std::vector{
          fmt::format("{}: its folders, {}, are taken as classes, {}; data.images.subfolders "
                      "\"classes\" confirms that",
                      root_.string(), listed(names_, 4), reason)};
    };
    const auto count = [&](SetRole role) {
      return std::ranges::count(folders_, role, &Subfolder::role);
    };
    if (count(SetRole::train) > 0 && count(SetRole::validation) + count(SetRole::test) > 0) {
      return doubt("because they hold no folder for each class");
    }
    if (const auto found = std::ranges::find_if(folders_, &Subfolder::holds_sets);
        found != folders_.end()) {
      return doubt(fmt::format("so the sets in {}, {}, are mixed into one", found->path.string(),
                               listed(found->classes, 4)));
    }
    const Subfolder* train = named_for_training();
    if (train != nullptr && train->classes.size() >= 2 &&
        std::ranges::count_if(folders_, &Subfolder::is_nested) == 1) {
      return doubt(fmt::format("though only {} holds folders, which may be the classes meant",
                               train->path.string()));
    }
    return {};
  }

  /// Null if the folder cannot serve as a set beside `train`, which may be null.
  [[nodiscard]] static std::optional<fs::path>* place_for(const Subfolder& folder,
                                                          const Subfolder* train,
                                                          SetFolders& sets) {
    if (&folder == train) return &sets.train;
    const bool is_like_train = train == nullptr || folder.has_classes_of(*train);
    // One folder of another name, as in test/images/, holds pictures that have no labels.
    if (folder.classes.size() < (is_like_train ? 1 : 2)) return nullptr;
    if (folder.role == SetRole::validation) return &sets.validation;
    if (folder.role == SetRole::test) return &sets.test;
    if (folder.role != SetRole::unknown || !is_like_train) return nullptr;
    return sets.validation ? &sets.test : &sets.validation;
  }

  /// Whether a folder beside the training set is named as a set to evaluate on.
  [[nodiscard]] bool has_named_evaluation_set() const {
    return std::ranges::any_of(folders_, [](const Subfolder& folder) {
      return folder.is_nested() &&
             (folder.role == SetRole::validation || folder.role == SetRole::test);
    });
  }

  [[nodiscard]] SetFolders as_sets(const Subfolder* train, Subfolders rule) const {
    SetFolders sets;
    // Beside sets that are named, another folder may be anything, such as a copy of one of them.
    const bool takes_unnamed = rule == Subfolders::sets || !has_named_evaluation_set();
    bool has_guessed = false;
    for (const bool is_named : {true, false}) {
      for (const Subfolder& folder : folders_) {
        if ((folder.role != SetRole::unknown) != is_named) continue;
        std::optional<fs::path>* place = place_for(folder, train, sets);
        if (place != nullptr && !*place && (is_named || takes_unnamed || &folder == train)) {
          *place = folder.path;
          has_guessed = has_guessed || !is_named;
        } else {
          warn_of_left_out(root_ / folder.name,
                           folder.classes.size() < 2 ? "in no class's folder" : "in no set",
                           find_images(root_ / folder.name), sets.warnings);
        }
      }
    }
    if (has_guessed && rule == Subfolders::automatic && train != nullptr) {
      sets.warnings.push_back(
          guess(fmt::format("sets, with {} for training", train->name), "classes"));
    }
    warn_of_left_out(root_, "in no set", images_directly_in(root_), sets.warnings);
    return sets;
  }

  fs::path root_;
  std::vector<std::string> names_;
  std::vector<Subfolder> folders_;
};

/// Images with masks or targets have no classes to compare, so only a folder's name makes it a set.
SetFolders sets_of_pairs(const DataSource& source, Subfolders rule) {
  SetFolders sets;
  std::vector<fs::path> others;
  for (const std::string& name : folders_in(source.path)) {
    const SetRole role = role_of_word(lower_case(name));
    std::optional<fs::path>& place = role == SetRole::train  ? sets.train
                                     : role == SetRole::test ? sets.test
                                                             : sets.validation;
    if (role == SetRole::unknown || role == SetRole::unlabelled || place) {
      others.push_back(source.path / name);
    } else {
      place = source.path / name;
    }
  }
  if (rule == Subfolders::classes || !sets.train || (!sets.validation && !sets.test)) return {};
  const fs::path& partners = folder_of_partners(source);
  std::error_code ignored;
  for (const fs::path& other : others) {
    if (fs::equivalent(other, partners, ignored) ||
        fs::equivalent(source.path, partners, ignored)) {
      continue;
    }
    warn_of_left_out(other, "in no set", find_images(other), sets.warnings);
  }
  warn_of_left_out(source.path, "in no set", images_directly_in(source.path), sets.warnings);
  return sets;
}

/// The masks or the targets of one set are in a folder that is named after it, as "train" or
/// "train_labels", or else among all the others.
DataSource narrowed_to(DataSource whole, const fs::path& set) {
  fs::path& partners = whole.masks.empty() ? whole.targets : whole.masks;
  std::error_code ignored;
  const bool is_among_images = fs::equivalent(whole.path, partners, ignored);
  std::vector<std::string> names;
  if (!partners.empty() && (!is_among_images || whole.targets.empty()))
    names = folders_in(partners);
  const auto own = std::ranges::find_if(names, [&](const std::string& name) {
    return lower_case(name).starts_with(lower_case(set.filename().string())) &&
           !fs::equivalent(partners / name, set, ignored);
  });
  if (own != names.end()) {
    partners /= *own;
  } else if (is_among_images) {
    partners = set;
  }
  whole.path = set;
  return whole;
}

}  // namespace

bool name_the_same_set(const std::string& first, const std::string& second) {
  return role_of_name(first) != SetRole::unknown && role_of_name(first) == role_of_name(second);
}

FolderSets with_folder_sets(DataConfig data, const CouldBeClasses& could_be_classes) {
  std::vector<std::string> warnings;
  const auto sets_in = [&](const std::optional<DataSource>& source) -> SetFolders {
    if (!source || source->type != DataFormat::image_folder) return {};
    const Subfolders rule = data.images.subfolders;
    SetFolders sets = has_pairs(*source) ? sets_of_pairs(*source, rule)
                                         : SetFinder(source->path).find(rule, could_be_classes);
    for (const std::string& warning : sets.warnings) {
      if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
    }
    return sets;
  };
  const auto use = [](std::optional<DataSource>& source, const std::optional<DataSource>& whole,
                      const std::optional<fs::path>& folder) {
    if (whole && folder) source = narrowed_to(*whole, *folder);
  };
  const SetFolders in_validation = sets_in(data.validation);
  use(data.validation, data.validation,
      in_validation.validation ? in_validation.validation : in_validation.test);
  const SetFolders in_test = sets_in(data.test);
  use(data.test, data.test, in_test.test ? in_test.test : in_test.validation);
  const SetFolders in_train = sets_in(data.train);
  if (!data.validation) use(data.validation, data.train, in_train.validation);
  if (!data.test) use(data.test, data.train, in_train.test);
  use(data.train, data.train, in_train.train);
  return {std::move(data), std::move(warnings)};
}

}  // namespace lamina
