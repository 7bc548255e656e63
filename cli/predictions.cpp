#include "cli/predictions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <lamina/tensor_ops.hpp>
#include "cli/console.hpp"
#include "loaders/tables/records.hpp"
#include "nn/tasks/task.hpp"

namespace lamina::cli {
namespace {

struct Guess {
  Index id;
  double score;  ///< a probability, unless the loss is `mse`
};

/// The `count` best classes of one example, best first, with ties to the lower id.
std::vector<Guess> best_guesses(const Output& layer, TensorView outputs, Index count) {
  const TopK top = top_k(outputs, std::min(count, outputs.size()));
  Tensor scores(outputs, DType::float64);
  to_probabilities(layer, scores.values<double>());
  std::vector<Guess> guesses;
  guesses.reserve(top.values.size());
  for (const Index id : top.indices.values<Index>()) guesses.push_back({id, scores.at(id)});
  if (is_single_sigmoid(layer)) {
    guesses = {{0, 1 - guesses[0].score}, {1, guesses[0].score}};
    if (guesses[1].score > 0.5) std::swap(guesses[0], guesses[1]);
    if (count == 1) guesses.pop_back();
  }
  return guesses;
}

struct Example {
  const std::string& file;
  std::optional<Index> row;
  std::optional<Index> line;
  TensorView outputs;
  std::vector<Guess> guesses{};

  [[nodiscard]] std::string name() const {
    if (line) return fmt::format("{}:{}", file, *line);
    return row ? fmt::format("{}[{}]", file, *row) : file;
  }

  [[nodiscard]] Json to_json() const {
    Json item{{"input", file}};
    if (row) item["row"] = *row;
    if (line) item["line"] = *line;
    return item;
  }

  [[nodiscard]] std::string first_cells(bool has_rows) const {
    return text_cell(file) + (row ? fmt::format(",{}", *row) : has_rows ? "," : "");
  }
};

/// With no guesses.
template <class Visit>
void for_rows(const std::vector<Predictions>& all, const Visit& visit) {
  for (const Predictions& part : all) {
    const bool are_images = !part.images.empty();
    for (Index n = 0; n < part.outputs.shape()[0]; ++n) {
      visit(Example{are_images ? part.images[n] : part.file,
                    are_images ? std::nullopt : std::optional(n),
                    part.lines.empty() ? std::nullopt : std::optional(part.lines[n]),
                    part.outputs.rows(n, 1)});
    }
  }
}

template <class Visit>
void for_examples(const Output& layer, const std::vector<Predictions>& all, Index top,
                  const Visit& visit) {
  for_rows(all, [&](Example example) {
    example.guesses = best_guesses(layer, example.outputs, top);
    visit(example);
  });
}

bool gives_one_value(const Output& layer) { return layer.loss == Loss::mse && layer.n_out == 1; }

/// The shortest text that reads back as the same output.
std::string exact(double value, DType dtype) {
  return dtype == DType::float32 ? fmt::to_string(static_cast<float>(value))
                                 : fmt::to_string(value);
}

std::string joined_values(TensorView outputs, char separator) {
  std::string text;
  for (Index i = 0; i < outputs.size(); ++i) {
    text += separator;
    text += exact(outputs.at(i), outputs.dtype());
  }
  return text;
}

bool has_rows(const std::vector<Predictions>& all) {
  return std::ranges::any_of(all, [](const Predictions& part) { return !part.file.empty(); });
}

/// Repeats `columns` for each of `count` outputs or guesses, with a suffix in place of {0}.
std::string csv_header(bool has_rows, std::string_view columns, Index count) {
  std::string header = has_rows ? "file,row" : "file";
  for (Index i = 0; i < count; ++i) {
    header += fmt::format(fmt::runtime(columns), i == 0 ? "" : fmt::format("_{}", i + 1));
  }
  return header + "\n";
}

}  // namespace

void to_probabilities(const Output& layer, std::span<double> outputs) {
  if (layer.activation != Activation::identity || layer.loss == Loss::mse) return;
  if (layer.loss == Loss::binary_cross_entropy) {
    for (double& value : outputs) value = 1 / (1 + std::exp(-value));
    return;
  }
  const double largest = std::ranges::max(outputs);
  double sum = 0;
  for (double& value : outputs) sum += value = std::exp(value - largest);
  for (double& value : outputs) value /= sum;
}

void print_as_text(const MultiLayerNetwork& model, const std::vector<Predictions>& all, Index top) {
  const Output& layer = output_layer(model.config());
  for_examples(layer, all, top, [&](const Example& example) {
    std::string line = printable(example.name());
    for (const Guess& guess : example.guesses) {
      line +=
          gives_one_value(layer)
              ? fmt::format("\t{}", exact(guess.score, model.config().dtype))
              : fmt::format("\t{}\t{:.4f}", printable(model.class_names()[guess.id]), guess.score);
    }
    print_line(line);
  });
}

std::string as_json(const MultiLayerNetwork& model, const std::vector<Predictions>& all,
                    Index top) {
  const Output& layer = output_layer(model.config());
  const char* key = layer.loss == Loss::mse ? "value" : "probability";
  Json predictions = Json::array();
  for_examples(layer, all, top, [&](const Example& example) {
    Json& item = predictions.emplace_back(example.to_json());
    for (Index i = 0; layer.loss == Loss::mse && i < layer.n_out; ++i) {
      item["values"].push_back(example.outputs.at(i));
    }
    for (const Guess& guess : example.guesses) {
      item["top"].push_back(
          {{"id", guess.id}, {"class", model.class_names()[guess.id]}, {key, guess.score}});
    }
  });
  return dump_json({{"predictions", std::move(predictions)}}, 2);
}

std::string as_csv(const MultiLayerNetwork& model, const std::vector<Predictions>& all, Index top) {
  const Output& layer = output_layer(model.config());
  if (layer.loss == Loss::mse) return values_as_csv(all);
  const bool with_rows = has_rows(all);
  std::string text =
      csv_header(with_rows, ",class{0},probability{0}", std::min(top, class_count(layer)));
  for_examples(layer, all, top, [&](const Example& example) {
    text += example.first_cells(with_rows);
    for (const Guess& guess : example.guesses) {
      text += fmt::format(",{},{}", text_cell(model.class_names()[guess.id]),
                          exact(guess.score, model.config().dtype));
    }
    text += '\n';
  });
  return text;
}

void print_values(const std::vector<Predictions>& all) {
  for_rows(all, [](const Example& example) {
    print_line(printable(example.name()) + joined_values(example.outputs, '\t'));
  });
}

std::string values_as_json(const std::vector<Predictions>& all) {
  Json predictions = Json::array();
  for_rows(all, [&](const Example& example) {
    Json& values = predictions.emplace_back(example.to_json())["values"];
    for (Index i = 0; i < example.outputs.size(); ++i) values.push_back(example.outputs.at(i));
  });
  return dump_json({{"predictions", std::move(predictions)}}, 2);
}

std::string values_as_csv(const std::vector<Predictions>& all) {
  const bool with_rows = has_rows(all);
  std::string text = csv_header(with_rows, ",value{0}", all.front().outputs.shape()[1]);
  for_rows(all, [&](const Example& example) {
    text += example.first_cells(with_rows) + joined_values(example.outputs, ',') + '\n';
  });
  return text;
}

}  // namespace lamina::cli
