#include "layers/sequences/attention.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "layers/builtin/window.hpp"
#include "layers/sequences/projection.hpp"

namespace lamina {
namespace {

void list_fields(Object& object, Attention& settings) {
  object.required("heads", settings.heads, size_from_one);
  object.optional("causal", settings.causal);
  weight_fields(object, settings);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Attention>();
  require_sequence(layer.input_shape());
  const Index channels = layer.input_shape()[0];
  if (channels % settings.heads != 0) {
    throw InputError(fmt::format(
        "heads is {}, which must divide the {} channels of its input {}; change one of them",
        settings.heads, channels, layer.describe_input(0)));
  }
  if (channels > limits::step_channels || layer.input_shape()[1] > limits::attention_steps) {
    throw InputError(
        fmt::format("its input {} is past the limit of {} channels or {} steps; use fewer",
                    layer.describe_input(0), limits::step_channels, limits::attention_steps));
  }
  layer.output_shape = layer.input_shape();
  layer.reach = settings.causal ? StepReach::earlier_steps : StepReach::any_steps;
  layer.stores_steps = true;
  const Defaults rules = weight_rules(settings, defaults);
  layer.parameters = {
      weight_spec(attention::in_weight, rules, {3 * channels, channels}, 3),
      {.name = std::string(attention::in_bias), .shape = {3 * channels}, .mean = rules.bias_init},
      weight_spec(attention::out_weight, rules, {channels, channels}),
      {.name = std::string(attention::out_bias), .shape = {channels}, .mean = rules.bias_init}};
  const auto steps = static_cast<double>(layer.output_shape[1]);
  const double keys = settings.causal ? (steps + 1) / 2 : steps;
  layer.flops =
      4 * steps * static_cast<double>(channels) * (2 * static_cast<double>(channels) + keys);
}

/// It works on rows of channels, one for each example and step, and holds the scores of one query
/// at a time.
template <class T>
class Reference final : public reference::ReferenceHelper<T> {
 public:
  explicit Reference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request),
        heads_(this->layer_),
        rows_(request.batch * heads_.steps),
        width_(3 * heads_.channels),
        most_keys_(std::max(heads_.steps, request.state_steps)),
        in_projection_(request, attention::in_weight, attention::in_bias, this->needs_),
        out_projection_(request, attention::out_weight, attention::out_bias, this->needs_),
        inputs_(this->needs_.saved_bytes, this->in_.size()),
        projected_(this->needs_.saved_bytes, rows_ * width_),
        mixed_(this->needs_.saved_bytes, this->in_.size()),
        scores_(this->needs_.saved_bytes, request.batch * heads_.count * most_keys_),
        results_(this->needs_.forward_scratch_bytes, this->in_.size()),
        row_gradient_(this->needs_.backward_scratch_bytes, this->in_.size()),
        mixed_gradient_(this->needs_.backward_scratch_bytes, this->in_.size()),
        projected_gradient_(this->needs_.backward_scratch_bytes, rows_ * width_),
        earlier_(this->needs_.state_bytes, request.batch * request.state_steps * width_) {}

 private:
  /// One head of one example. Each pointer is to its first step, and the next is `width_` on.
  struct Head {
    Index example;
    Index column;
    const T* queries;
    const T* keys;
    const T* values;
    double* scores;
  };

  void forward(Operands<T> step) const override {
    T* inputs = inputs_.in(step.saved());
    T* projected = projected_.in(step.saved());
    T* mixed = mixed_.in(step.saved());
    T* results = results_.in(step.scratch());
    in_projection_.round_weight(step);
    out_projection_.round_weight(step);
    for_values([&](Index planar, Index in_rows) { inputs[in_rows] = step.input()[planar]; });
    in_projection_.forward(step, inputs, rows_, projected);
    round_values(projected, rows_ * width_, this->request_.precision, projected);
    if (step.state() != nullptr) remember(step);

    std::fill_n(mixed, this->in_.size(), T{0});
    for_queries(step, [&](const Head& head, Index t, std::span<const double> shares) {
      for (Index c = 0; c < heads_.size; ++c) {
        double sum = 0;
        for (Index key = 0; key < std::ssize(shares); ++key) {
          sum += operand(shares[key]) * head.values[key * width_ + c];
        }
        mixed[row_of(head, t) * heads_.channels + head.column + c] = static_cast<T>(sum);
      }
    });
    out_projection_.forward(step, mixed, rows_, results);
    for_values([&](Index planar, Index in_rows) { step.output()[planar] = results[in_rows]; });
  }

  void backward(Operands<T> step) const override {
    T* rows = row_gradient_.in(step.scratch());
    T* mixed = mixed_gradient_.in(step.scratch());
    T* projected = projected_gradient_.in(step.scratch());
    for_values(
        [&](Index planar, Index in_rows) { rows[in_rows] = step.output_gradient()[planar]; });
    out_projection_.find_parameter_gradients(step, mixed_.in(step.saved()), rows_, rows);
    out_projection_.find_input_gradient(step, rows, rows_, mixed);
    round_values(mixed, this->in_.size(), this->request_.precision, mixed);

    std::fill_n(projected, rows_ * width_, T{0});
    for_queries(step, [&](const Head& head, Index t, std::span<const double> shares) {
      query_backward(head, t, shares, mixed + row_of(head, t) * heads_.channels + head.column,
                     projected + row_of(head, 0) * width_ + head.column);
    });
    in_projection_.find_parameter_gradients(step, inputs_.in(step.saved()), rows_, projected);
    if (!this->request_.input_gradient) return;
    in_projection_.find_input_gradient(step, projected, rows_, rows);
    for_values([&](Index planar, Index in_rows) { step.input_gradient()[planar] = rows[in_rows]; });
  }

  /// Adds to the gradients of the head's queries, keys and values, which lie as those do.
  void query_backward(const Head& head, Index t, std::span<const double> shares, const T* upstream,
                      T* gradients) const {
    const auto share_gradient = [&](Index key) {
      return dot(upstream, head.values + key * width_);
    };
    double expected = 0;
    for (Index key = 0; key < std::ssize(shares); ++key)
      expected += shares[key] * share_gradient(key);
    for (Index key = 0; key < std::ssize(shares); ++key) {
      const double score =
          operand(shares[key] * (share_gradient(key) - expected) * heads_.score_scale());
      const double share = operand(shares[key]);
      T* of_key = gradients + key * width_ + heads_.channels;
      for (Index c = 0; c < heads_.size; ++c) {
        gradients[t * width_ + c] += static_cast<T>(score * head.keys[key * width_ + c]);
        of_key[c] += static_cast<T>(score * head.queries[t * width_ + c]);
        of_key[heads_.channels + c] += static_cast<T>(share * upstream[c]);
      }
    }
  }

  /// Calls `visit(head, step, the probability of each key that it sees)` for the real steps.
  template <class Visit>
  void for_queries(Operands<T> step, const Visit& visit) const {
    const Lengths lengths = input_lengths(this->layer_, step.lengths());
    reference::in_parallel(
        this->request_.threads, this->in_.batch * heads_.count, heads_.steps * most_keys_,
        [&](Index task) {
          const Head head = head_of(step, task);
          const Index length = lengths[head.example];
          for (Index t = 0; t < length; ++t) {
            visit(head, t, attend(head, t, heads_.is_causal ? step.first_step() + t + 1 : length));
          }
        });
  }

  [[nodiscard]] Head head_of(Operands<T> step, Index task) const {
    const Index example = task / heads_.count;
    const Index column = task % heads_.count * heads_.size;
    const T* own = projected_.in(step.saved()) + example * heads_.steps * width_ + column;
    const T* seen = step.state() == nullptr ? own : earlier_steps(step, example) + column;
    return {example,
            column,
            own,
            seen + heads_.channels,
            seen + 2 * heads_.channels,
            scores_.in(step.saved()) + task * most_keys_};
  }

  [[nodiscard]] std::span<const double> attend(const Head& head, Index t, Index keys) const {
    const std::span scores(head.scores, keys);
    for (Index key = 0; key < keys; ++key) {
      scores[key] = dot(head.queries + t * width_, head.keys + key * width_) * heads_.score_scale();
    }
    const double largest = std::ranges::max(scores);
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - largest);
    for (double& score : scores) score /= sum;
    return scores;
  }

  void remember(Operands<T> step) const {
    const Index size = heads_.steps * width_;
    for (Index n = 0; n < this->in_.batch; ++n) {
      std::copy_n(projected_.in(step.saved()) + n * size, size,
                  earlier_steps(step, n) + step.first_step() * width_);
    }
  }

  /// Calls `visit(position in the batch, position in the rows)`.
  template <class Visit>
  void for_values(const Visit& visit) const {
    const auto& in = this->in_;
    in.each_example([&](Index n) {
      for (Index t = 0; t < in.pixels; ++t) {
        for (Index c = 0; c < in.channels; ++c) {
          visit(in.at(n, c, t), (n * in.pixels + t) * in.channels + c);
        }
      }
    });
  }

  [[nodiscard]] T* earlier_steps(Operands<T> step, Index example) const {
    return earlier_.in(step.state()) + example * this->request_.state_steps * width_;
  }
  [[nodiscard]] Index row_of(const Head& head, Index t) const {
    return head.example * heads_.steps + t;
  }
  [[nodiscard]] double operand(double value) const {
    return rounded(value, this->request_.precision);
  }
  [[nodiscard]] double dot(const T* left, const T* right) const {
    double sum = 0;
    for (Index c = 0; c < heads_.size; ++c) sum += static_cast<double>(left[c]) * right[c];
    return sum;
  }

  attention::Heads heads_;
  Index rows_;
  Index width_;  ///< of a row of queries, keys and values
  Index most_keys_;
  reference::Projection<T> in_projection_;
  reference::Projection<T> out_projection_;
  Slot<T> inputs_;
  Slot<T> projected_;
  Slot<T> mixed_;
  Slot<double> scores_;
  Slot<T> results_;
  Slot<T> row_gradient_;
  Slot<T> mixed_gradient_;
  Slot<T> projected_gradient_;
  Slot<T> earlier_;
};

}  // namespace

LayerType attention_type() {
  return {Attention::type, settings_fields<Attention, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
