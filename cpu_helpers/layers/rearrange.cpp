// The layers that only move values: reshape, channel_shuffle and class_token.

#include <algorithm>

#include <lamina/layers/channel_shuffle.hpp>
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

/// It does nothing where the plan runs it in place.
template <class T>
class ReshapeHelper final : public TypedHelper<T> {
 public:
  explicit ReshapeHelper(const HelperRequest& request)
      : tasks_(request.batch * pixels_of(request.layer->output_shape),
               request.layer->output_shape[0], request.threads) {
    // If the channels stay, so does the order of the pixels, in either layout.
    if (request.layer->input_shape()[0] == request.layer->output_shape[0]) {
      this->needs_.input_layout = this->needs_.output_layout = request.input_layout;
    }
    this->needs_.forward_in_place = true;
    this->needs_.backward_in_place = true;
  }

 private:
  void forward(Operands<T> step) const override { copy(step.input(), step.output()); }
  void backward(Operands<T> step) const override {
    copy(step.output_gradient(), step.input_gradient());
  }

  void copy(const T* from, T* to) const {
    if (from == to) return;
    tasks_.run([&](const Chunk& chunk) {
      std::copy_n(from + chunk.offset(), chunk.size(), to + chunk.offset());
    });
  }

  RowTasks tasks_;
};

/// Transposes each pixel, as a matrix with a row for each group.
template <class T>
class ChannelShuffleHelper final : public ChannelsLastHelper<T> {
 public:
  ChannelShuffleHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        groups_(request.layer->settings<ChannelShuffle>().groups),
        tasks_(request.batch * pixels_of(request.layer->output_shape),
               request.layer->output_shape[0], request.threads) {}

 private:
  void forward(Operands<T> step) const override { shuffle(step.input(), groups_, step.output()); }
  void backward(Operands<T> step) const override {
    shuffle(step.output_gradient(), tasks_.columns() / groups_, step.input_gradient());
  }

  void shuffle(const T* from, Index groups, T* to) const {
    const Index width = tasks_.columns() / groups;
    tasks_.run([&](const Chunk& chunk) {
      for (Index at = chunk.offset(); at < chunk.offset() + chunk.size(); at += tasks_.columns()) {
        transpose(from + at, groups, width, to + at);
      }
    });
  }

  /// Two groups are the usual case. They are too few for the kernel's squares, but the compiler
  /// vectorises these loops.
  void transpose(const T* __restrict from, Index rows, Index columns, T* __restrict to) const {
    if (rows == 2) {
      for (Index c = 0; c < columns; ++c) {
        to[2 * c] = from[c];
        to[2 * c + 1] = from[columns + c];
      }
    } else if (columns == 2) {
      for (Index r = 0; r < rows; ++r) {
        to[r] = from[2 * r];
        to[rows + r] = from[2 * r + 1];
      }
    } else {
      this->kernels_.transpose(from, {rows, columns}, to, rows);
    }
  }

  Index groups_;
  RowTasks tasks_;
};

/// With the channels last, an example's output is the weight and then its input.
template <class T>
class ClassTokenHelper final : public ChannelsLastHelper<T> {
 public:
  ClassTokenHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        inputs_(request.layer->input_shape().elements()),
        tokens_(request.layer->output_shape.elements() - inputs_),
        examples_(request.batch, tokens_ + inputs_, request.threads) {}

 private:
  void forward(Operands<T> step) const override {
    for_examples([&](Index n) {
      T* output = step.output() + n * examples_.columns();
      std::copy_n(step.parameter(weight_name), tokens_, output);
      std::copy_n(step.input() + n * inputs_, inputs_, output + tokens_);
    });
  }

  void backward(Operands<T> step) const override {
    const T* upstream = step.output_gradient();
    T* gradient = step.gradient(weight_name);
    for (Index i = 0; i < tokens_; ++i) {
      double sum = 0;
      for (Index n = 0; n < examples_.rows(); ++n) sum += upstream[n * examples_.columns() + i];
      gradient[i] = static_cast<T>(sum);
    }
    if (step.input_gradient() == nullptr) return;
    for_examples([&](Index n) {
      std::copy_n(upstream + n * examples_.columns() + tokens_, inputs_,
                  step.input_gradient() + n * inputs_);
    });
  }

  template <class Visit>
  void for_examples(const Visit& visit) const {
    examples_.run([&](const Chunk& chunk) {
      for (Index n = chunk.first_row; n < chunk.first_row + chunk.rows.count; ++n) visit(n);
    });
  }

  Index inputs_;  ///< the values of one example
  Index tokens_;
  RowTasks examples_;
};

}  // namespace

HelperChoice make_reshape(const HelperRequest& request, const InstructionSet& /*set*/) {
  return make_helper<ReshapeHelper>(request);
}

HelperChoice make_channel_shuffle(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<ChannelShuffleHelper>(request, set);
}

HelperChoice make_class_token(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<ClassTokenHelper>(request, set);
}

}  // namespace lamina::cpu
