#include <lamina/generate.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <lamina/error.hpp>
#include "core/interruption.hpp"
#include "core/random.hpp"
#include "loaders/characters.hpp"
#include "loaders/text/plain_text.hpp"

namespace lamina {
namespace {

/// Gives a network one id after another, for longer than its state has room.
class Continuation {
 public:
  explicit Continuation(const MultiLayerNetwork& model)
      : model_(model), state_(model.make_state()), window_(state_.room()) {}

  void add(Index id) {
    allow_interruption();
    if (state_.room() == 0) start_again();
    if (window_) recent_.push_back(id);
    model_.step(TensorView({1}, &id), state_, outputs_);
  }

  /// For the character after the last.
  [[nodiscard]] const Tensor& outputs() const { return outputs_; }

 private:
  /// With the later half of the window, so that this costs one more step for each that is taken.
  void start_again() {
    recent_.erase(recent_.begin(), recent_.end() - std::ssize(recent_) / 2);
    state_.reset();
    if (recent_.empty()) return;
    model_.step(TensorView({1, std::ssize(recent_)}, recent_.data()), state_, outputs_);
  }

  const MultiLayerNetwork& model_;
  SequenceState state_;
  std::optional<Index> window_;
  std::vector<Index> recent_;
  Tensor outputs_;
};

/// A place among the probabilities, which it overwrites.
Index draw(std::span<double> odds, double temperature, Random& random) {
  const auto likeliest = std::ranges::max_element(odds);
  const double most = *likeliest;
  if (!(std::accumulate(odds.begin(), odds.end(), 0.0) > 0)) {
    throw DivergenceError("the model gives no character a probability; train it again");
  }
  if (temperature == 0) return likeliest - odds.begin();
  double total = 0;
  for (double& one : odds) one = total += std::pow(one / most, 1 / temperature);
  return std::ranges::upper_bound(odds.first(odds.size() - 1), random.uniform() * total) -
         odds.begin();
}

const TextPreprocessing& checked_text(const MultiLayerNetwork& model,
                                      const GenerateOptions& options) {
  if (options.length < 0) {
    throw InputError(fmt::format("the length is {}; give 0 or more", options.length));
  }
  if (!std::isfinite(options.temperature) || options.temperature < 0) {
    throw InputError(
        fmt::format("the temperature is {}; give 0 or more, such as 0.8", options.temperature));
  }
  if (const auto& text = model.preprocessing().text) return *text;
  throw InputError(
      "the model is not trained on plain text, so it has no characters; train one with the config "
      "that lamina init writes for a text file");
}

}  // namespace

std::string generate(const MultiLayerNetwork& model, const GenerateOptions& options) {
  const TextPreprocessing& text = checked_text(model, options);
  std::string prompt = normalised_text(options.prompt);
  if (prompt.empty()) {
    prompt = std::ranges::count(text.characters, "\n") > 0 ? "\n" : text.characters.front();
  }
  const CharacterIds start = character_ids(prompt, text);
  if (!start.note.empty() && options.on_warning) options.on_warning("the prompt: " + start.note);
  Continuation network(model);
  for (const Index id : start.ids) network.add(id);

  const Task task = model.task();
  Random random(stream_key(options.seed, Stream::synthetic_data, 0));
  std::string result;
  for (Index count = 0; count < options.length; ++count) {
    Tensor odds = task.probabilities(network.outputs());
    const Index place =
        draw(odds.values<double>().subspan(1, text.characters.size()), options.temperature, random);
    result += text.characters[place];
    if (options.on_character) options.on_character(text.characters[place]);
    network.add(place + 1);
  }
  return result;
}

}  // namespace lamina
