#pragma once

#include <string>
#include <vector>

#include "validation/tester/runner.hpp"

namespace lamina::tester {

/// A test whose settings have been checked, with its layer resolved and its back ends found.
class Subject {
 public:
  /// Throws as `test_layer` does.
  explicit Subject(LayerTest test);

  /// With `threads` filled in.
  [[nodiscard]] const LayerTest& test() const { return test_; }
  [[nodiscard]] const Layer& layer() const { return graph_.layers().front(); }
  [[nodiscard]] const Graph& graph() const { return graph_; }
  /// The fast back ends that were asked for, those that cannot run here included.
  [[nodiscard]] const std::vector<Candidate>& candidates() const { return candidates_; }
  /// The reference, and then the candidates that can run here.
  [[nodiscard]] std::vector<const Backend*> backends() const;

  [[nodiscard]] bool takes_lengths() const;
  [[nodiscard]] bool is_causal() const;
  /// For a built-in layer that has one. Its output is then that activation's input.
  [[nodiscard]] Subject without_activation() const;

  /// Whether each pass costs enough to be sparing with them.
  [[nodiscard]] bool is_large() const;
  /// For the modules that run the layer many times, and need more than one example.
  [[nodiscard]] Index small_batch() const;
  /// A module has its own numbers, so it gives the same result whichever others run.
  [[nodiscard]] Random random(TestModule module) const;
  [[nodiscard]] Sample draw(Index batch, Random& numbers) const {
    return draw_sample(layer(), batch, test_.range, numbers);
  }
  /// The same with random lengths, which the layer must take.
  [[nodiscard]] Sample draw_with_lengths(Index batch, Random& numbers) const;

  /// For samples like `sample`.
  [[nodiscard]] Runner runner(const Backend& backend, const Sample& sample, Work work,
                              CarriedState* state = nullptr) const;
  [[nodiscard]] Runner reference(const Sample& sample, Work work) const;

 private:
  LayerTest test_;
  Graph graph_;
  std::vector<Candidate> candidates_;
};

/// As an entry of `network.layers`, on one line.
[[nodiscard]] std::string json_of(const LayerConfig& layer);

}  // namespace lamina::tester
