// Runs a model on files, a part at a time.

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <utility>

#include <lamina/array_files.hpp>
#include <lamina/prediction_writer.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/half.hpp"
#include "core/text.hpp"
#include "data/label_coding.hpp"
#include "loaders/file_kinds.hpp"
#include "loaders/images/predict.hpp"
#include "loaders/images/tiles.hpp"
#include "loaders/input_watch.hpp"
#include "loaders/kept_columns.hpp"
#include "loaders/prediction.hpp"
#include "loaders/prediction_writer.hpp"
#include "nn/plan/graph.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"

namespace lamina {
namespace {

bool predicts_in_tiles(const MultiLayerNetwork& model) {
  const auto& images = model.preprocessing().images;
  return images && images->resize == Resize::tiles;
}

/// Keeps the outputs that exist at one time to a few megabytes.
Index rows_in_a_part(const MultiLayerNetwork& model, const std::string& layer) {
  if (predicts_in_tiles(model)) return model.threads();
  Shape outputs = layer.empty() ? model.task().outputs() : model.config().input;
  if (!layer.empty() && layer != input_layer)
    outputs = Graph(model.config()).layer_named(layer).output_shape;
  return std::max<Index>((Index{1} << 20) / outputs.elements(), 1);
}

/// Such as a named pipe, or /dev/stdin on one. What is read of it cannot be read again.
bool is_pipe_or_terminal(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_fifo(path, ignored) || is_character_file(path, ignored);
}

class FilePredictor {
 public:
  using Take = std::function<void(PredictedPart part, Tensor outputs)>;

  FilePredictor(const MultiLayerNetwork& model, const std::vector<std::filesystem::path>& paths,
                const PredictionOptions& options)
      : model_(model),
        options_(options),
        part_rows_(rows_in_a_part(model, options.layer)),
        kept_(options) {
    if (paths.empty()) throw InputError("there are no inputs; give at least one file or folder");
    if (options.stream != nullptr && std::ranges::count(paths, "-") > 1) {
      throw InputError("a stream can be read only once; give - as one input");
    }
    for (const std::filesystem::path& path : paths) list_input(path);
    if (!options.lengths.empty() && (inputs_.size() > 1 || !is_array(inputs_.front()))) {
      throw InputError(
          options.lengths.string() +
          ": lengths go with a single array of sequences; give just that as the input");
    }
    // A softmax over one value, which older imports gave a regression, says nothing of classes.
    const Task task = model.task();
    const bool has_classes = task.kind() != TaskKind::regression && task.classes() > 1;
    if (has_classes && options.layer.empty() && !has_positions(task)) kind_.task = task;
    kind_.class_names = model.class_names();
    if (options.probabilities) list_classes();
    kind_.has_series = takes_tables() && !table_of(model).sequence.empty();
    if (!options.layer.empty()) return;
    const Preprocessing& preprocessing = model.preprocessing();
    if (kind_.task && task.kind() == TaskKind::multi_label && !preprocessing.thresholds.empty()) {
      kind_.thresholds = thresholds_of(model);
    }
    kind_.threshold = class_threshold(task, preprocessing);
    if (preprocessing.masks && gives_masks(task)) kind_.mask_task = task;
    kind_.names_values = has_label_columns(preprocessing) && task.kind() == TaskKind::regression &&
                         task.channels() > 1 && !has_positions(task);
  }

  [[nodiscard]] const PredictionKind& kind() const { return kind_; }

  /// For a caller that keeps no outputs. Tiles then give each picture a part of its own.
  void allow_any_size() {
    allows_any_size_ = predicts_in_tiles(model_);
    if (allows_any_size_) part_rows_ = 1;
  }

  /// Calls `take` at least once, in the order of the inputs.
  void run(Take take) {
    take_ = std::move(take);
    const bool has_listed_faults = !unreadable_.empty();
    for (const Input& input : inputs_) {
      if (!input.images.empty()) {
        run_images(input);
      } else if (is_array(input)) {
        run_array(input.file);
      } else {
        run_table(input);
      }
    }
    std::vector<std::string> warnings = watch_.warnings();
    settle_unreadable(unreadable_, options_.unreadable, warnings, has_listed_faults);
    for (const std::string& warning : warnings) warn(warning);
    if (not_finite_ > 0) warn_of_outputs_not_finite();
  }

 private:
  /// A table or an array, or images that follow each other and so share batches.
  struct Input {
    std::string file{};
    std::vector<std::string> images{};
    /// For each image, if any are kept.
    std::vector<std::vector<std::string>> kept_cells{};
    bool is_stream = false;
  };

  void list_input(const std::filesystem::path& path) {
    const bool reads_tables = takes_tables() || takes_image_tables(model_, options_);
    const bool is_stream = is_own_stream(path) || (reads_tables && is_pipe_or_terminal(path));
    InputImages images;
    if (!is_stream) {
      images = images_at(path, model_, options_, unreadable_, &kept_);
    } else if (takes_image_tables(model_, options_)) {
      read_stream(path, [&](const std::string& name, std::istream& stream) {
        images = images_at(name, model_, options_, unreadable_, &kept_, &stream);
      });
    }
    if (images.files.empty()) {
      inputs_.push_back({.file = path.string(), .is_stream = is_stream});
      kind_.has_rows = true;
    } else {
      if (inputs_.empty() || inputs_.back().images.empty()) inputs_.emplace_back();
      std::ranges::move(images.files, std::back_inserter(inputs_.back().images));
      std::ranges::move(images.kept_cells, std::back_inserter(inputs_.back().kept_cells));
    }
    const Input& input = inputs_.back();
    if (kept_.are_wanted() && (input.kept_cells.size() < input.images.size() || is_array(input))) {
      throw InputError(path.string() +
                       ": only a table has columns to keep; give a CSV, or keep no columns");
    }
  }

  void list_classes() {
    if (!kind_.task) {
      throw InputError(fmt::format(
          "{}; ask for no probabilities",
          !options_.layer.empty()
              ? "a layer's outputs are no classes"
              : "the model gives numbers or pictures, and no class for a whole example"));
    }
    kind_.lists_classes = true;
    if (!kind_.task->gives_probabilities()) {
      warn("the model's loss gives no probabilities, so each class has its output in place of one");
    }
  }

  [[nodiscard]] bool is_own_stream(const std::filesystem::path& path) const {
    return options_.stream != nullptr && path == "-";
  }

  /// Calls `read(name, stream)`.
  template <class Read>
  void read_stream(const std::filesystem::path& path, const Read& read) const {
    if (is_own_stream(path)) return read("stdin", *options_.stream);
    std::ifstream pipe(path, std::ios::binary);
    if (!pipe) throw InputError(path.string() + ": cannot open it; check its permissions");
    read(path.string(), pipe);
  }

  [[nodiscard]] bool takes_tables() const { return model_.preprocessing().table.has_value(); }

  [[nodiscard]] bool is_array(const Input& input) const {
    return input.images.empty() && !input.is_stream && !is_named_as_table(input.file) &&
           ((!takes_tables() && !model_.preprocessing().text) || starts_as_array(input.file));
  }

  void run_images(const Input& input) {
    const std::vector<std::string>& files = input.images;
    const Blocks parts(std::ssize(files), part_rows_);
    for (Index i = 0; i < parts.count(); ++i) {
      ImageOutputs images =
          outputs_for_images(model_, {files.begin() + parts[i].begin, files.begin() + parts[i].end},
                             options_.layer, &watch_);
      std::ranges::move(images.unreadable, std::back_inserter(unreadable_));
      PredictedPart part{.images = std::move(images.files)};
      for (const Index place : images.places) {
        if (kept_.are_wanted()) part.kept_cells.push_back(input.kept_cells[parts[i].begin + place]);
      }
      hand_over(std::move(part), std::move(images.outputs));
    }
  }

  void run_table(const Input& input) {
    std::string name = input.file;
    const auto take = [&](const Grid& table, PredictedPart part, Tensor outputs, bool is_left_out) {
      part.file = name;
      part.kept_cells = kept_.cells_of(table, part.lines);
      part.is_streamed = input.is_stream;
      hand_over(std::move(part), std::move(outputs), is_left_out);
    };
    const auto warn_of_table = [&](const std::string& warning) { warn(name + ": " + warning); };
    if (!input.is_stream) {
      std::ranges::for_each(
          outputs_for_table(model_, name, options_.table, options_.layer, part_rows_, take),
          warn_of_table);
      return;
    }
    read_stream(input.file, [&](const std::string& stream_name, std::istream& stream) {
      name = stream_name;
      naming(name, [&] {
        outputs_for_stream(model_, stream, options_.table, options_.layer, part_rows_, take,
                           warn_of_table);
      });
    });
  }

  void run_array(const std::string& path) {
    const Tensor features = read_array(path);
    const Tensor lengths = options_.lengths.empty() ? Tensor() : read_npy(options_.lengths);
    BatchView array(features);
    if (!options_.lengths.empty()) array.lengths = lengths;
    if (takes_tables() && table_of(model_).forecast) {
      throw InputError(path + ": the model continues a table's series, not an array; give a CSV");
    }
    if (takes_tables()) {
      warn(path + ": an array is taken as already standardised and one-hot encoded");
    }
    const Graph graph(model_.config());
    const Blocks parts(check_files(graph, array, {.features = path, .lengths = options_.lengths}),
                       part_rows_);
    if (graph.vocabulary() == 0) watch_.add_array(array, path);
    for (Index i = 0; i < parts.count(); ++i) {
      const BatchView rows = array.rows(parts[i]);
      hand_over({.file = path, .first_row = parts[i].begin},
                naming(path, [&] { return outputs_for_array(model_, rows, options_.layer); }));
    }
  }

  /// A row that `is_left_out` has a warning of its own.
  void hand_over(PredictedPart part, Tensor outputs, bool is_left_out = false) {
    // The call will fail, and goes on only to name every unreadable image.
    if (!unreadable_.empty() && options_.unreadable == Unreadable::error) return;
    part.examples = outputs.shape()[0];
    if (kind_.kept_names.empty()) kind_.kept_names = kept_.names();
    if (part.examples > 0) require_same_shape(part, outputs.shape().example());
    if (!is_left_out && !all_finite(outputs)) count_not_finite(part, outputs);
    take_(std::move(part), std::move(outputs));
  }

  /// Sequences with other numbers of steps may give outputs that no one array can hold.
  void require_same_shape(const PredictedPart& part, const Shape& example) {
    if (!example_shape_) example_shape_ = example;
    if (example == *example_shape_ || allows_any_size_) return;
    if (predicts_in_tiles(model_)) require_one_size(example, *example_shape_);
    throw InputError(
        fmt::format("{}: each example's outputs are {}, but those of the earlier inputs are {}; "
                    "predict it alone",
                    part.origin(0).file, to_string(example), to_string(*example_shape_)));
  }

  void count_not_finite(const PredictedPart& part, TensorView outputs) {
    for (Index n = 0; n < part.examples; ++n) {
      if (!all_finite(outputs.rows(n, 1)) && not_finite_++ == 0) first_not_finite_ = part.origin(n);
    }
  }

  void warn_of_outputs_not_finite() const {
    warn(fmt::format(
        "{}: its outputs are NaN or infinite{}{}; look for NaN, infinity or huge values in the "
        "input{}",
        to_string(first_not_finite_),
        not_finite_ == 1 ? "" : fmt::format(", as are those of {} more", not_finite_ - 1),
        kind_.task ? ", and NaN gets no class" : "", overflow_hint(model_.precision())));
  }

  void warn(const std::string& warning) const {
    if (options_.on_warning) options_.on_warning(warning);
  }

  const MultiLayerNetwork& model_;
  const PredictionOptions& options_;
  Index part_rows_;
  KeptColumns kept_;
  bool allows_any_size_ = false;
  std::vector<Input> inputs_;
  PredictionKind kind_;
  InputWatch watch_{model_.config().input, model_.preprocessing()};
  Take take_;
  std::vector<std::string> unreadable_;
  std::optional<Shape> example_shape_;
  Index not_finite_ = 0;
  ExampleOrigin first_not_finite_;
};

}  // namespace

Predictions predict_files(const MultiLayerNetwork& model,
                          const std::vector<std::filesystem::path>& inputs,
                          const PredictionOptions& options) {
  FilePredictor predictor(model, inputs, options);
  Predictions::Content content;
  std::vector<Tensor> all;
  predictor.run([&](PredictedPart part, Tensor outputs) {
    if (!all.empty() && all.back().size() == 0) all.pop_back();
    content.parts.push_back(std::move(part));
    all.push_back(std::move(outputs));
  });
  content.kind = predictor.kind();
  content.outputs = all.size() == 1 ? std::move(all.front()) : joined(all);
  return Predictions(std::make_shared<const Predictions::Content>(std::move(content)));
}

Shape write_predictions(const MultiLayerNetwork& model,
                        const std::vector<std::filesystem::path>& inputs,
                        const PredictionOptions& options,
                        const PredictionDestination& destination) {
  const bool adds_columns = options.probabilities || KeptColumns(options).are_wanted();
  if (adds_columns && lower_case_extension(destination.file) == ".npy" && !destination.print) {
    throw InputError(destination.file.string() +
                     ": an array holds the outputs alone, and no further columns; end the name "
                     "with .csv or .json");
  }
  FilePredictor predictor(model, inputs, options);
  const bool gives_shares =
      predictor.kind().mask_task && lower_case_extension(destination.file) != ".npy";
  if (gives_shares) predictor.allow_any_size();
  std::optional<PredictionFile> file;
  if (!destination.file.empty()) file.emplace(destination.file, predictor.kind(), destination.top);
  std::optional<PredictionWriter> printer;
  if (destination.print) {
    const PredictionFormat lines = adds_columns ? PredictionFormat::csv : PredictionFormat::text;
    printer.emplace(destination.prints_json ? PredictionFormat::json : lines, predictor.kind(),
                    destination.top, destination.print);
  }
  Index examples = 0;
  Shape example;
  predictor.run([&](const PredictedPart& part, const Tensor& outputs) {
    examples += part.examples;
    if (part.examples > 0 || examples == 0) example = outputs.shape().example();
    if (file) file->add(part, outputs);
    if (printer) printer->add(part, outputs);
    if (printer && part.is_streamed) printer->flush();
  });
  if (file) file->commit();
  if (printer) printer->finish();
  return gives_shares ? Shape{examples, model.task().classes()} : example.batched(examples);
}

}  // namespace lamina
