// Attention as batches of cuBLAS products, with a matrix for each head of each example. It holds
// the scores of one block of queries at a time, and backward computes them again, so its memory
// grows with the steps and not with their square. cuDNN's fused attention has only the half types.

#include "layers/sequences/attention.hpp"

#include <algorithm>
#include <array>

#include "core/arithmetic.hpp"
#include "cudnn_helpers/layers/epilogue.hpp"
#include "cudnn_helpers/layers/linear.hpp"

namespace lamina::cudnn {
namespace {

/// The height of the tiles in which cuBLAS multiplies fastest.
constexpr Index queries_per_block = 128;

/// Values as [examples, heads, room, head size].
struct HeadMatrices {
  std::byte* values;
  DType dtype;
  Storage storage;
  Index room;
  Index head_size;

  /// Some steps of every matrix.
  [[nodiscard]] Factor factor(Range steps) const {
    return {start_of(steps), narrow(steps.size()), narrow(head_size), room * head_size};
  }
  [[nodiscard]] Product product(Range steps, bool adds = false) const {
    return {start_of(steps), storage, room * head_size, adds};
  }
  [[nodiscard]] std::byte* start_of(Range steps) const {
    return values + bytes_of(steps.begin * head_size, dtype, storage);
  }
};

/// In the order of their columns in the projection.
enum HeadPart { query_part, key_part, value_part };
constexpr std::array head_parts{query_part, key_part, value_part};
using HeadParts = std::array<HeadMatrices, 3>;

/// Some queries, and the keys that any of them sees.
struct ScoreBlock {
  Range queries;
  Range keys;

  [[nodiscard]] Index area() const { return queries.size() * keys.size(); }
  [[nodiscard]] Factor factor(const void* scores) const {
    return {scores, narrow(queries.size()), narrow(keys.size()), area()};
  }
  [[nodiscard]] Product product(void* scores) const { return {scores, Storage::full, area()}; }
};

/// softmax(queries * keys^T) * values, and its gradients.
template <class T>
class Mixer {
 public:
  Mixer(const HelperRequest& request, const Context& context, Requirements& needs)
      : layer_(*request.layer),
        heads_(layer_),
        multiply_(context, request.dtype),
        matrices_(narrow(request.batch * heads_.count)),
        blocks_(heads_.steps, queries_per_block) {
    const Shape scores{matrices_, std::min(heads_.steps, queries_per_block),
                       std::max(heads_.steps, request.state_steps)};
    require_addressable(scores);
    const Index stored = bytes_of(scores.elements(), request.dtype, multiply_.storage());
    forward_products_ = Slot<T>(needs.forward_scratch_bytes, scores.elements());
    forward_factors_ = Slot<std::byte>(needs.forward_scratch_bytes, stored);
    backward_products_ = Slot<T>(needs.backward_scratch_bytes, scores.elements(), 2);
    backward_factors_ = Slot<std::byte>(needs.backward_scratch_bytes, stored, 2);
  }

  void forward(const LockedQueue& queue, Operands<T> step, const HeadParts& parts,
               const HeadMatrices& mixed) const {
    T* products = forward_products_.in(step.scratch());
    std::byte* probabilities = forward_factors_.in(step.scratch());
    for (Index i = 0; i < blocks_.count(); ++i) {
      const ScoreBlock block = block_at(step, i);
      compare(queue, block, parts[query_part], parts[key_part], products);
      queue.launch(matrices_ * block.queries.size(), softmax(step, block, products, probabilities));
      multiply_(queue, block.factor(probabilities), parts[value_part].factor(block.keys),
                mixed.product(block.queries), matrices_);
    }
  }

  /// It adds to the gradients of the keys and the values.
  void backward(const LockedQueue& queue, Operands<T> step, const HeadParts& parts,
                const HeadMatrices& upstream, const HeadParts& gradients) const {
    T* products = backward_products_.in(step.scratch(), 0);
    T* probability_gradients = backward_products_.in(step.scratch(), 1);
    std::byte* probabilities = backward_factors_.in(step.scratch(), 0);
    std::byte* product_gradients = backward_factors_.in(step.scratch(), 1);
    for (Index i = 0; i < blocks_.count(); ++i) {
      const ScoreBlock block = block_at(step, i);
      compare(queue, block, parts[query_part], parts[key_part], products);
      compare(queue, block, upstream, parts[value_part], probability_gradients);
      WeighKeys<T> pass = softmax(step, block, products, probabilities);
      pass.probability_gradients = probability_gradients;
      pass.product_gradients = product_gradients;
      queue.launch(matrices_ * block.queries.size(), pass);

      const Factor of_products = block.factor(product_gradients);
      multiply_(queue, of_products, parts[key_part].factor(block.keys),
                gradients[query_part].product(block.queries), matrices_);
      multiply_(queue, of_products.transposed(), parts[query_part].factor(block.queries),
                gradients[key_part].product(block.keys, true), matrices_);
      multiply_(queue, block.factor(probabilities).transposed(), upstream.factor(block.queries),
                gradients[value_part].product(block.keys, true), matrices_);
    }
  }

 private:
  [[nodiscard]] ScoreBlock block_at(Operands<T> step, Index i) const {
    return {blocks_[i], {0, heads_.is_causal ? step.first_step() + blocks_[i].end : heads_.steps}};
  }

  /// The dot product of a row for each of the block's queries with a row for each of its keys.
  void compare(const LockedQueue& queue, const ScoreBlock& block, const HeadMatrices& of_queries,
               const HeadMatrices& of_keys, T* products) const {
    multiply_(queue, of_queries.factor(block.queries), of_keys.factor(block.keys).transposed(),
              block.product(products), matrices_);
  }

  [[nodiscard]] WeighKeys<T> softmax(Operands<T> step, const ScoreBlock& block, const T* products,
                                     std::byte* probabilities) const {
    return {.heads = static_cast<Position>(heads_.count),
            .queries = static_cast<Position>(block.queries.size()),
            .keys = static_cast<Position>(block.keys.size()),
            .is_causal = heads_.is_causal,
            .lengths = gpu_lengths(layer_, step),
            .scale = static_cast<T>(heads_.score_scale()),
            .products = products,
            .storage = multiply_.storage(),
            .probabilities = probabilities};
  }

  const Layer& layer_;
  attention::Heads heads_;
  Multiplier multiply_;
  int matrices_;
  Blocks blocks_;
  Slot<T> forward_products_;
  Slot<std::byte> forward_factors_;
  Slot<T> backward_products_;
  Slot<std::byte> backward_factors_;
};

template <class T>
class AttentionHelper final : public GpuHelper<T> {
 public:
  AttentionHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, Layout::nhwc),
        heads_(*request.layer),
        dtype_(request.dtype),
        storage_(this->needs_.input_storage),
        size_(output_values(request)),
        state_steps_(request.state_steps),
        projected_grid_(grid_of({request.batch, 3 * heads_.channels, heads_.steps}, dtype_,
                                Layout::nhwc, Storage::full)),
        in_projection_(request, context, this->needs_, attention::in_weight),
        out_projection_(request, context, this->needs_, attention::out_weight),
        in_bias_(request, projected_grid_, this->needs_, attention::in_bias),
        epilogue_(request, this->needs_, attention::out_bias),
        mixer_(request, context, this->needs_),
        to_factor_({1, 3 * size_}, {}, Storage::full, storage_) {
    Requirements& needs = this->needs_;
    const Shape remembered{request.batch, state_steps_, heads_.channels};
    require_addressable(remembered);
    earlier_ = Slot<std::byte>(needs.state_bytes, stored_bytes(remembered.elements()), 2);
    parts_ = Slot<std::byte>(needs.saved_bytes, stored_bytes(size_), 3);
    mixed_rows_ = Slot<std::byte>(needs.saved_bytes, stored_bytes(size_));
    projected_ = Slot<T>(needs.forward_scratch_bytes, 3 * size_);
    mixed_ = Slot<std::byte>(needs.forward_scratch_bytes, stored_bytes(size_));
    mixed_gradient_ = Slot<std::byte>(needs.backward_scratch_bytes, stored_bytes(size_), 2);
    part_gradients_ = Slot<std::byte>(needs.backward_scratch_bytes, bytes_of(size_, dtype_), 3);
    projected_gradient_ = Slot<T>(needs.backward_scratch_bytes, 3 * size_);
    factor_ = Slot<std::byte>(needs.backward_scratch_bytes,
                              to_factor_.changes_nothing() ? 0 : stored_bytes(3 * size_));
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    T* projected = projected_.in(step.scratch());
    in_projection_.forward(queue, step, step.input(), projected, Storage::full);
    const HeadParts parts = parts_of(step);
    for (const HeadPart part : head_parts) {
      HeadPlaces places = places_in_projection(part);
      places.room = parts[part].room;
      places.first_step = part == query_part ? 0 : step.first_step();
      queue.launch(size_, SplitHeads<T>{places, projected, Storage::full, parts[part].values,
                                        storage_, step.parameter(attention::in_bias)});
    }
    const HeadMatrices mixed = matrices(mixed_.in(step.scratch()), storage_);
    mixer_.forward(queue, step, parts, mixed);
    std::byte* rows = mixed_rows_.in(step.saved());
    queue.launch(size_, JoinHeads<T>{places_in_rows(), storage_, mixed.values, rows});
    out_projection_.forward(queue, step, rows, step.output(), storage_);
    epilogue_.forward(queue, step);
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    std::byte* rows = mixed_gradient_.in(step.scratch(), 0);
    out_projection_.backward(queue, step, mixed_rows_.in(step.saved()),
                             epilogue_.backward(queue, step), rows);
    const HeadMatrices upstream = matrices(mixed_gradient_.in(step.scratch(), 1), storage_);
    queue.launch(size_, SplitHeads<T>{places_in_rows(), rows, storage_, upstream.values, storage_});

    HeadParts gradients{};
    for (const HeadPart part : head_parts) {
      gradients[part] = matrices(part_gradients_.in(step.scratch(), part), Storage::full);
      if (part != query_part) queue.gpu().zero(gradients[part].values, bytes_of(size_, dtype_));
    }
    mixer_.backward(queue, step, parts_of(step), upstream, gradients);
    project_backward(queue, step, gradients);
  }

  void project_backward(const LockedQueue& queue, Operands<T> step,
                        const HeadParts& gradients) const {
    T* gradient = projected_gradient_.in(step.scratch());
    for (const HeadPart part : head_parts) {
      queue.launch(size_, JoinHeads<T>{places_in_projection(part), Storage::full,
                                       gradients[part].values, gradient});
    }
    in_bias_.run(queue, step, {projected_grid_, Activation::identity, {}, gradient, {}});
    void* factor = gradient;
    if (!to_factor_.changes_nothing()) {
      factor = factor_.in(step.scratch());
      to_factor_.forward(queue, gradient, factor);
    }
    in_projection_.backward(queue, step, step.input(), factor, step.input_gradient());
  }

  /// With a state, the keys and the values are those of all steps so far, and lie in it.
  [[nodiscard]] HeadParts parts_of(Operands<T> step) const {
    HeadParts parts{};
    for (const HeadPart part : head_parts) {
      parts[part] = matrices(parts_.in(step.saved(), part), storage_);
      if (part == query_part || state_steps_ == 0) continue;
      parts[part].values = earlier_.in(step.state(), part - key_part);
      parts[part].room = state_steps_;
    }
    return parts;
  }

  [[nodiscard]] HeadMatrices matrices(std::byte* memory, Storage storage) const {
    return {memory, dtype_, storage, heads_.steps, heads_.size};
  }

  [[nodiscard]] HeadPlaces places_in_rows() const {
    return {.steps = static_cast<Position>(heads_.steps),
            .heads = static_cast<Position>(heads_.count),
            .head_size = static_cast<Position>(heads_.size),
            .row_width = static_cast<Position>(heads_.channels),
            .first_column = 0,
            .room = static_cast<Position>(heads_.steps),
            .first_step = 0};
  }
  [[nodiscard]] HeadPlaces places_in_projection(HeadPart part) const {
    HeadPlaces places = places_in_rows();
    places.first_column = part * places.row_width;
    places.row_width *= 3;
    return places;
  }

  [[nodiscard]] Index stored_bytes(Index count) const {
    return static_cast<Index>(bytes_of(count, dtype_, storage_));
  }

  attention::Heads heads_;
  DType dtype_;
  Storage storage_;
  Index size_;  ///< of the input, and of the output
  Index state_steps_;
  Grid projected_grid_;
  Linear<T> in_projection_;
  Linear<T> out_projection_;
  BiasGradient<T> in_bias_;
  BiasEpilogue<T> epilogue_;
  Mixer<T> mixer_;
  /// Rounds the projection's gradient as the other factors are.
  Converter<T> to_factor_;
  Slot<std::byte> earlier_;
  Slot<std::byte> parts_;
  Slot<std::byte> mixed_rows_;
  Slot<T> projected_;
  Slot<std::byte> mixed_;
  Slot<std::byte> mixed_gradient_;  ///< in rows, and by heads
  Slot<std::byte> part_gradients_;
  Slot<T> projected_gradient_;
  Slot<std::byte> factor_;
};

}  // namespace

HelperChoice make_attention(const HelperRequest& request, const Context& context) {
  if (request.state_steps > 0 && request.backward) {
    throw Unsupported("no gradient passes through attention that carries a state");
  }
  return make_helper<AttentionHelper>(request, context);
}

}  // namespace lamina::cudnn
