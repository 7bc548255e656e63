// Pieces of a plain text as examples, in which each character's label is the next.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "loaders/characters.hpp"
#include "loaders/source.hpp"
#include "loaders/text/plain_text.hpp"
#include "nn/model/data_fit.hpp"
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

class TextExamples final : public Examples {
 public:
  /// The `ids` are those from the character `start` of the file on. A piece has up to `steps`.
  TextExamples(std::string path, Index start, std::vector<std::int32_t> ids, Index steps,
               Index classes)
      : path_(std::move(path)),
        start_(start),
        ids_(std::move(ids)),
        pieces_(std::ssize(ids_) - 1, std::min(steps, std::ssize(ids_) - 1)),
        classes_(classes) {}

  [[nodiscard]] Index size() const override { return pieces_.count(); }

  [[nodiscard]] std::string name(Index example) const override {
    return fmt::format("{}, from character {}", path_, start_ + pieces_[example].begin + 1);
  }

  [[nodiscard]] Json fingerprint() const override {
    Digest content;
    content.add<std::int32_t>(ids_);
    return fingerprint_of("text", size(), content);
  }

 private:
  class Reader final : public BatchReader {
   public:
    explicit Reader(const TextExamples& set) : set_(set) {}

    void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
      const Index steps = set_.pieces_.size();
      batch.features.resize({count, steps}, DType::int64);
      batch.labels.resize({count, steps}, DType::int64);
      std::vector<Index> lengths(count);
      for (Index n = 0; n < count; ++n) {
        const Range piece = set_.piece(order.examples[first + n], order);
        const auto copy = [&](Index from, Tensor& to) {
          const std::span row = to.values<Index>().subspan(n * steps, steps);
          std::fill(std::copy_n(set_.ids_.begin() + from, piece.size(), row.begin()), row.end(), 0);
        };
        copy(piece.begin, batch.features);
        copy(piece.begin + 1, batch.labels);
        lengths[n] = piece.size();
      }
      const bool is_full = std::ranges::min(lengths) == steps;
      batch.lengths = is_full ? Tensor() : Tensor({count}, lengths);
      batch.weights = order.augmentation_key ? Tensor() : set_.weights_for(lengths);
    }

   private:
    const TextExamples& set_;
  };

  /// Each epoch of training cuts the text at other places, and into whole pieces.
  [[nodiscard]] Range piece(Index example, const EpochOrder& order) const {
    if (!order.augmentation_key) return pieces_[example];
    const Index steps = pieces_.size();
    const auto shift = static_cast<Index>(*order.augmentation_key % steps);
    const Index begin = std::clamp<Index>(example * steps - shift, 0, pieces_.total() - steps);
    return {begin, begin + steps};
  }

  /// With these, the mean loss of the pieces is that of their characters.
  [[nodiscard]] Tensor weights_for(const std::vector<Index>& lengths) const {
    std::vector<double> weights(lengths.size());
    std::ranges::transform(lengths, weights.begin(), [&](Index length) {
      return static_cast<double>(length * size()) / static_cast<double>(pieces_.total());
    });
    return {{std::ssize(weights)}, weights};
  }

  [[nodiscard]] Index values_per_example() const override { return pieces_.size() * classes_; }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }

  std::string path_;
  Index start_;
  std::vector<std::int32_t> ids_;
  Blocks pieces_;
  Index classes_;
};

/// The first characters of a piece have little to go on, so a network that is not tied to the
/// length of its input is scored on longer pieces.
Index steps_to_score(const Graph& graph) {
  constexpr Index long_piece = 1024;
  const bool is_tied = std::ranges::any_of(
      graph.layers(), [](const Layer& layer) { return layer.stores_steps || layer.most_steps; });
  return is_tied ? graph.steps() : std::max(graph.steps(), long_piece);
}

std::string text_for(const DataSource& source, const Opening& opening) {
  const auto& known = opening.data.preprocessing.text;
  return read_plain_text(source.path, opening.config.data.text, known ? &*known : nullptr);
}

/// Splits deal out pieces that are as long as the network's input.
class TextSource final : public Source {
 public:
  TextSource(const DataSource& source, Opening& opening)
      : path_(source.path.string()), graph_(opening.config.network), opening_(opening) {
    check_fit(TextPreprocessing{}, graph_);
    text_ = text_for(source, opening);
    pieces_ = Blocks(count_characters(text_) - 1, graph_.steps());
  }

  [[nodiscard]] std::vector<Index> strata() const override {
    return std::vector<Index>(pieces_.count());
  }

  [[nodiscard]] Split split(const DataConfig& data) const override {
    return split_in_order(pieces_.count(), data, /*gap=*/0);
  }

  [[nodiscard]] std::optional<TaskKind> task() const override { return TaskKind::classification; }

  void learn(const std::vector<Index>& rows) override {
    const Index classes = opening_.task.classes();
    std::vector<std::string> characters = characters_in(part_for(rows));
    characters.resize(std::min(std::ssize(characters), classes - 1));
    std::vector<std::string>& names = opening_.data.class_names = {"(other)"};
    names.insert(names.end(), characters.begin(), characters.end());
    while (std::ssize(names) < classes) names.push_back(fmt::format("(unused {})", names.size()));
    opening_.data.preprocessing.text = {std::move(characters), opening_.config.data.text.encoding};
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows, Mode mode) override {
    const auto& model = opening_.data.preprocessing.text;
    if (!model) {
      throw InputError(path_ + ": the model is not trained on plain text; give data of its kind");
    }
    auto [ids, note] = character_ids(part_for(rows), *model);
    if (!note.empty()) opening_.data.warnings.push_back(fmt::format("{}: {}", path_, note));
    return std::make_unique<TextExamples>(
        path_, pieces_[rows.front()].begin, std::move(ids),
        mode == Mode::training ? graph_.steps() : steps_to_score(graph_), opening_.task.classes());
  }

 private:
  /// The pieces follow each other. It includes the label of their last character.
  [[nodiscard]] std::string_view part_for(const std::vector<Index>& pieces) const {
    return first_characters(text_, pieces_[pieces.back()].end + 1)
        .substr(first_characters(text_, pieces_[pieces.front()].begin).size());
  }

  std::string path_;
  Graph graph_;
  std::string text_;
  Blocks pieces_;
  Opening& opening_;
};

}  // namespace

std::unique_ptr<Source> text_source(const DataSource& source, Opening& opening) {
  return naming(source.path.string(),
                [&] { return std::make_unique<TextSource>(source, opening); });
}

}  // namespace lamina
