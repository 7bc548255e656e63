#include "loaders/images/pairing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <utility>

#include <lamina/error.hpp>
#include "loaders/file_kinds.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

// The words by which people tell an image from its mask or its target, in the names of files and of
// folders. Each may also end with an "s".
constexpr auto partner_words = std::to_array<std::string_view>(
    {"mask", "label", "labelid", "lab", "l", "seg", "segmentation", "gt", "gtfine", "groundtruth",
     "annotation", "annot", "anno", "ann", "matte", "trimap", "target", "clean"});
constexpr auto image_words = std::to_array<std::string_view>(
    {"image", "img", "photo", "rgb", "sat", "raw", "input", "noisy", "leftimg8bit"});
constexpr std::string_view name_separators = "_-. ";

bool is_among_words(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view known) {
    return word == known || (word.ends_with('s') && word.substr(0, word.size() - 1) == known);
  });
}

/// A file's path within its folder, in the forms by which it is matched.
struct PairName {
  PairName(std::string file, const fs::path& root, bool has_sides)
      : path(std::move(file)), has_sides_(has_sides) {
    const fs::path inside = fs::path(path).lexically_relative(root);
    for (const fs::path& part : inside.parent_path()) {
      const std::string name = caseless(part.string());
      exact += name + '/';
      if (!is_role(name)) folders += name + '/';
    }
    exact += inside.stem().string();
    stem = caseless(inside.stem().string());
    core = stem;
    while (drop_last_role() || drop_first_role()) continue;
  }

  [[nodiscard]] bool is_jpeg_by_name() const {
    return lower_case_extension(path).starts_with(".jp");
  }

  std::string path;
  /// All but the extension.
  std::string exact;
  std::string stem;
  // These two are without words such as "mask".
  std::string folders;
  std::string core;
  /// The core without the ending that all on its side share, and without leading zeros.
  std::string bare;
  bool is_named_as_partner = false;

 private:
  bool is_role(std::string_view word) {
    if (has_sides_ && word == "l") return false;
    const bool is_partner = is_among_words(word, partner_words);
    is_named_as_partner = is_named_as_partner || is_partner;
    return is_partner || is_among_words(word, image_words);
  }

  bool drop_last_role() {
    const std::size_t cut = core.find_last_of(name_separators);
    if (cut == 0 || cut == std::string::npos || !is_role(core.substr(cut + 1))) return false;
    core.resize(cut);
    return true;
  }

  /// As in "mask_12" or "mask12". A name that is only such a word leaves the rest to its folders.
  bool drop_first_role() {
    const std::size_t cut = std::min(core.find_first_of("_-. 0123456789"), core.size());
    if (cut == 0 || !is_role(core.substr(0, cut))) return false;
    core.erase(0, core.find_first_not_of(name_separators, cut));
    return true;
  }

  bool has_sides_;
};

using PairNames = std::vector<PairName>;

/// An "L" usually marks a label, but beside an "R" it is the left side.
bool names_right_side(const std::string& file) {
  const std::string name = lower_case(fs::path(file).filename().string());
  const auto parts = [&](std::size_t i) {
    return name_separators.find(name[i]) != std::string::npos;
  };
  for (std::size_t i = 0; i + 1 < name.size(); ++i) {
    if (name[i] == 'r' && (i == 0 || parts(i - 1)) && parts(i + 1)) return true;
  }
  return false;
}

PairNames pair_names_of(std::vector<std::string> files, const fs::path& folder) {
  const bool has_sides = std::ranges::any_of(files, names_right_side);
  PairNames names;
  for (std::string& file : files) names.emplace_back(std::move(file), folder, has_sides);
  return names;
}

/// Such as "_training" or "_manual1". It starts with a separator.
std::size_t shared_ending_size(const PairNames& names) {
  if (names.size() < 2) return 0;
  std::string_view ending = names.front().core;
  for (const PairName& name : names) {
    while (!name.core.ends_with(ending)) ending.remove_prefix(1);
  }
  if (ending.size() == names.front().core.size()) return 0;
  return ending.size() - std::min(ending.find_first_of(name_separators), ending.size());
}

std::string without_leading_zeros(std::string_view name) {
  const auto is_figure = [](char letter) { return letter >= '0' && letter <= '9'; };
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool leads = result.empty() || !is_figure(result.back());
    if (name[i] == '0' && leads && i + 1 < name.size() && is_figure(name[i + 1])) continue;
    result += name[i];
  }
  return result;
}

void add_bare_names(PairNames& names) {
  const std::size_t ending = shared_ending_size(names);
  for (PairName& name : names) {
    name.bare =
        without_leading_zeros(std::string_view(name.core).substr(0, name.core.size() - ending));
  }
}

/// Leaves out those of `outer` that are in `inner`, if that is one of its folders.
void drop_names_inside(PairNames& names, const fs::path& outer, const fs::path& inner) {
  const std::optional<std::string> start = start_of_paths_in(inner, outer);
  if (!start) return;
  std::erase_if(names, [&](const PairName& name) { return name.path.starts_with(*start); });
}

/// Masks that lie among their images are named as masks, or are the lossless twins of JPEG files.
PairNames take_masks_from(PairNames& all) {
  const auto count = std::ranges::count(all, true, &PairName::is_named_as_partner);
  const bool are_named = count > 0 && count < std::ssize(all);
  PairNames images;
  PairNames masks;
  for (PairName& name : all) {
    const bool is_mask = are_named ? name.is_named_as_partner : !name.is_jpeg_by_name();
    (is_mask ? masks : images).push_back(std::move(name));
  }
  all = std::move(images);
  return masks;
}

class PairFinder {
 public:
  PairFinder(const PairNames& images, const PairNames& partners) : partners_(partners) {
    for (std::size_t rule = 0; rule < rules; ++rule) {
      for (const PairName& image : images) namesakes_[rule][key(image, rule)].insert(image.exact);
      for (std::size_t i = 0; i < partners.size(); ++i) {
        found_[rule][key(partners[i], rule)].push_back(i);
      }
    }
    // Where folders pair some files, a namesake in another folder belongs to another image.
    const auto is_paired = [&](const PairName& image) { return !partners_of(image).empty(); };
    if (std::ranges::none_of(images, is_paired)) rules_in_use_ = rules;
  }

  /// By the strictest rule that finds any. A name that two images share says nothing of either.
  [[nodiscard]] std::vector<std::string> partners_of(const PairName& image) const {
    std::vector<std::string> paths;
    for (std::size_t rule = 0; rule < rules_in_use_ && paths.empty(); ++rule) {
      const std::string name = key(image, rule);
      const auto found = found_[rule].find(name);
      if (found == found_[rule].end() || namesakes_[rule].at(name).size() > 1) continue;
      for (const std::size_t i : found->second) paths.push_back(partners_[i].path);
    }
    return paths;
  }

 private:
  static constexpr std::size_t rules_with_folders = 4;
  static constexpr std::size_t rules = 7;

  static std::string key(const PairName& name, std::size_t rule) {
    return std::array{name.exact,
                      name.folders + name.stem,
                      name.folders + name.core,
                      name.folders + name.bare,
                      name.stem,
                      name.core,
                      name.bare}[rule];
  }

  const PairNames& partners_;
  std::size_t rules_in_use_ = rules_with_folders;
  std::array<std::unordered_map<std::string, std::set<std::string>>, rules> namesakes_;
  std::array<std::unordered_map<std::string, std::vector<std::size_t>>, rules> found_;
};

}  // namespace

std::vector<ImagePair> list_pairs(const DataSource& source, std::vector<std::string>& warnings) {
  const fs::path& folder = folder_of_partners(source);
  const std::string_view noun = source.masks.empty() ? "target" : "mask";
  PairNames images = pair_names_of(find_images(source.path, &warnings), source.path);
  if (images.empty()) {
    throw InputError(source.path.string() + ": this folder holds no images; check the path");
  }
  std::vector<ImagePair> pairs;
  PairNames partners;
  if (std::error_code ignored; !fs::equivalent(source.path, folder, ignored)) {
    partners = pair_names_of(find_images(folder, &warnings), folder);
    drop_names_inside(images, source.path, folder);
    drop_names_inside(partners, folder, source.path);
  } else if (source.masks.empty()) {
    for (const PairName& image : images) pairs.push_back({image.path, image.path});
    return pairs;
  } else {
    partners = take_masks_from(images);
  }

  add_bare_names(images);
  add_bare_names(partners);
  const PairFinder finder(images, partners);
  std::set<std::string> used;
  for (const PairName& image : images) {
    const std::vector<std::string> found = finder.partners_of(image);
    used.insert(found.begin(), found.end());
    ImagePair& pair = pairs.emplace_back(ImagePair{image.path});
    if (found.size() == 1) {
      pair.partner = found.front();
    } else if (!found.empty()) {
      pair.fault = fmt::format("it has several {}s, such as {} and {}", noun, found[0], found[1]);
    }
  }
  std::vector<std::string> unused;
  for (const PairName& partner : partners) {
    if (!used.contains(partner.path)) unused.push_back(partner.path);
  }
  const std::string place =
      partners.empty() ? folder.string()
                       : fmt::format("{}, which has files such as {}", folder.string(),
                                     unused.empty() ? partners.front().path : unused.front());
  if (used.empty()) {
    throw InputError(fmt::format(
        "{0}: no image has a {1} in {2}; give {3} a {1} of the same name, with any extension",
        source.path.string(), noun, place,
        images.empty() ? "each" : images.front().path + " and each other image"));
  }
  for (ImagePair& pair : pairs) {
    if (!pair.partner.empty() || !pair.fault.empty()) continue;
    pair.fault = fmt::format("it has no {} in {}", noun, place);
  }
  warn_of_left_out(folder, fmt::format("the {} of no image", noun), unused, warnings);
  return pairs;
}

void leave_out_masks(const fs::path& folder, std::vector<std::string>& files,
                     std::vector<std::string>& warnings) {
  const PairNames names = pair_names_of(std::exchange(files, {}), folder);
  std::set<std::string> images;
  std::set<std::string> jpegs;
  for (const PairName& name : names) {
    if (!name.is_named_as_partner) images.insert(name.folders + name.core);
    if (name.is_jpeg_by_name()) jpegs.insert(name.exact);
  }
  std::vector<std::string> masks;
  for (const PairName& name : names) {
    const bool is_mask = (name.is_named_as_partner && images.contains(name.folders + name.core)) ||
                         (!name.is_jpeg_by_name() && jpegs.contains(name.exact));
    (is_mask ? masks : files).push_back(name.path);
  }
  warn_of_left_out(folder, "named as the mask of another", masks, warnings);
}

}  // namespace lamina
