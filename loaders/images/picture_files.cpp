// Predictions as image files.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include <lamina/pictures.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/encode.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/images/grad_cam.hpp"
#include "loaders/images/masks.hpp"
#include "loaders/images/predict.hpp"
#include "loaders/images/tiles.hpp"
#include "loaders/opened_data.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// A folder of outputs inside one of inputs may hold the predictions of an earlier run.
void leave_out_predictions(const fs::path& input, const fs::path& outputs,
                           std::vector<std::string>& files) {
  const std::optional<std::string> start = start_of_paths_in(outputs, input);
  if (!start) return;
  std::erase_if(
      files, [&](const std::string& file) { return file.starts_with(*start) && is_own_png(file); });
}

/// The images of some inputs, and the files that they get. It reports on them once all are done.
class PictureJob {
 public:
  PictureJob(const MultiLayerNetwork& model, const std::vector<fs::path>& inputs,
             const fs::path& folder, std::string_view ending, const PredictionOptions& options)
      : options_(options), watch_(model.config().input, model.preprocessing()) {
    if (inputs.empty()) throw InputError("there are no inputs; give at least one image or folder");
    for (const fs::path& input : inputs) {
      InputImages images = images_at(input, model, options, unreadable_);
      if (!images.are_images) {
        throw InputError(input.string() + ": it is no image; give images, or folders of them");
      }
      leave_out_predictions(input, folder, images.files);
      for (const std::string& file : images.files) {
        fs::path name = fs::path(file).lexically_relative(images.folder);
        if (name.empty() || *name.begin() == "..") name = fs::path(file).filename();
        files_.push_back({file, (folder / name.replace_extension()).string().append(ending)});
      }
    }
    has_listed_faults_ = !unreadable_.empty();
    check_names();
  }

  [[nodiscard]] const std::vector<WrittenPicture>& files() const { return files_; }

  /// Returns whether the image could be read.
  bool note(Index file, const std::string& problem, const ImageFacts& facts) {
    const std::string& input = files_[file].input;
    if (problem.empty()) {
      watch_.add_image(facts, input);
      written_.push_back(files_[file]);
    } else {
      unreadable_.push_back(fmt::format("{}: {}", input, problem));
    }
    return problem.empty();
  }

  void write(Index file, std::string_view content) const {
    std::error_code reported_by_writing;
    fs::create_directories(fs::path(files_[file].output).parent_path(), reported_by_writing);
    AtomicFile output(files_[file].output);
    output.write(content);
    output.commit();
  }

  std::vector<WrittenPicture> finish() && {
    std::vector<std::string> warnings = watch_.warnings();
    settle_unreadable(unreadable_, options_.unreadable, warnings, has_listed_faults_);
    if (options_.on_warning) std::ranges::for_each(warnings, std::ref(options_.on_warning));
    return std::move(written_);
  }

 private:
  void check_names() const {
    const auto identity = [](const std::string& path) {
      std::error_code ignored;
      return fs::weakly_canonical(fs::absolute(path, ignored), ignored).string();
    };
    std::set<std::string> inputs;
    for (const WrittenPicture& file : files_) inputs.insert(identity(file.input));
    std::map<std::string_view, std::string_view> owners;
    for (const auto& [input, output] : files_) {
      if (inputs.contains(identity(output))) {
        throw InputError(output + ": the prediction would replace an input; give another folder");
      }
      if (std::error_code ignored; fs::exists(output, ignored) && !is_own_png(output)) {
        throw InputError(output +
                         ": the prediction would replace a file that Lamina did not write; give "
                         "another folder, or remove the file");
      }
      const std::string_view owner = owners.try_emplace(output, input).first->second;
      if (owner == input) continue;
      throw InputError(fmt::format("{} and {} would both be written to {}; predict them apart",
                                   owner, input, output));
    }
  }

  const PredictionOptions& options_;
  InputWatch watch_;
  std::vector<WrittenPicture> files_;
  std::vector<WrittenPicture> written_;
  std::vector<std::string> unreadable_;
  /// Whether a table names an image in vain.
  bool has_listed_faults_ = false;
};

void require_pictures(const Task& task) {
  if (gives_masks(task) || (task.has_pixels() && (task.channels() == 1 || task.channels() == 3))) {
    return;
  }
  throw InputError(fmt::format(
      "the model's outputs are {}, which is neither a mask nor a picture; write them to a file "
      "that ends with .csv, .json or .npy",
      to_string(task.outputs())));
}

void require_finite(const Tensor& outputs, const std::string& file) {
  if (all_finite(outputs)) return;
  throw DivergenceError(file + ": its outputs are NaN or infinite; check the model's weights");
}

/// The content of a PNG file.
std::string prediction_as_png(const MultiLayerNetwork& model, const ImageTransform& transform,
                              Tensor outputs, Extent size) {
  const Task task = model.task();
  if (!gives_masks(task)) {
    return encode_png(picture_at(outputs, size, transform.preprocessing().bit_depth));
  }
  const MaskEncoding encoding = mask_encoding_of(task, model.preprocessing());
  return encode_mask(best_classes_at(class_scores(task, std::move(outputs)), size), encoding);
}

Explanation explanation_of(const MultiLayerNetwork& model, const GradCam& grad_cam,
                           const std::string& file, std::optional<Index> id, ImageFacts* facts) {
  const ImageTransform transform = transform_of(model);
  const std::string bytes = read_image_file(file);
  const Picture picture = transform.flatten(decode_image(bytes).picture);
  HeatMap map = grad_cam.of(features_of(model, transform, transform.prepare(bytes, facts)), id);
  std::string overlay = encode_png(with_heat_map(picture, transform.seen_part(picture.size), map));
  return {map.id, grad_cam.layer(), std::move(map.values), std::move(overlay)};
}

}  // namespace

Tensor predict_mask(const MultiLayerNetwork& model, const fs::path& file) {
  const Task task = model.task();
  if (!gives_masks(task)) {
    throw InputError("the model gives no class for each pixel; call predict_images");
  }
  (void)mask_encoding_of(task, model.preprocessing());
  const ImageTransform transform = transform_for_whole_pictures(model);
  ImageFacts facts;
  const Picture prepared =
      naming(file.string(), [&] { return transform.prepare(read_image_file(file), &facts); });
  Tensor outputs = std::move(outputs_in_tiles(model, transform, {&prepared, 1}).front());
  require_finite(outputs, file.string());
  const Picture classes = best_classes_at(class_scores(task, std::move(outputs)), facts.size);
  return {{facts.size.height, facts.size.width}, classes.bytes};
}

Explanation explain_image(const MultiLayerNetwork& model, const fs::path& file,
                          std::optional<Index> id) {
  const GradCam grad_cam(model);
  return naming(file.string(),
                [&] { return explanation_of(model, grad_cam, file.string(), id, nullptr); });
}

std::vector<WrittenPicture> write_pictures(const MultiLayerNetwork& model,
                                           const std::vector<fs::path>& inputs,
                                           const fs::path& folder,
                                           const PredictionOptions& options) {
  require_pictures(model.task());
  const ImageTransform transform = transform_for_whole_pictures(model);
  PictureJob job(model, inputs, folder, ".png", options);
  const auto threads = static_cast<int>(model.threads());
  const Blocks parts = batches_of_pictures(model, std::ssize(job.files()));
  for (Index i = 0; i < parts.count(); ++i) {
    const Range part = parts[i];
    std::vector<Picture> prepared(part.size());
    std::vector<ImageFacts> facts(part.size());
    const auto problems = for_each_image(threads, part.size(), [&](Index n) {
      prepared[n] =
          transform.prepare(read_image_file(job.files()[part.begin + n].input), &facts[n]);
    });
    std::vector<Tensor> outputs = outputs_in_tiles(model, transform, prepared);
    for (Index n = 0; n < part.size(); ++n) {
      if (!job.note(part.begin + n, problems[n], facts[n])) continue;
      require_finite(outputs[n], job.files()[part.begin + n].input);
    }
    throw_first(for_each_image(threads, part.size(), [&](Index n) {
      if (!problems[n].empty()) return;
      job.write(part.begin + n,
                prediction_as_png(model, transform, std::move(outputs[n]), facts[n].size));
    }));
  }
  return std::move(job).finish();
}

std::vector<WrittenPicture> write_explanations(const MultiLayerNetwork& model,
                                               const std::vector<fs::path>& inputs,
                                               const fs::path& folder,
                                               const PredictionOptions& options) {
  const GradCam grad_cam(model);
  (void)transform_of(model);
  PictureJob job(model, inputs, folder, overlay_ending, options);
  for (Index i = 0; i < std::ssize(job.files()); ++i) {
    ImageFacts facts;
    std::string overlay;
    std::string problem;
    try {
      overlay = explanation_of(model, grad_cam, job.files()[i].input, {}, &facts).overlay;
    } catch (const InputError& error) {
      problem = error.what();
    }
    if (job.note(i, problem, facts)) job.write(i, overlay);
  }
  return std::move(job).finish();
}

}  // namespace lamina
