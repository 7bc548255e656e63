#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/safetensors.hpp"
#include "nn/plan/backends.hpp"
#include "nn/runtime/prepared_weights.hpp"
#include "optim/update_kernel.hpp"

namespace lamina {

/// A network's parameters, their gradients and the updater's state, as flat buffers with named
/// parts. Each back end has its own buffers, on its own device.
class Parameters {
 public:
  /// The order in which tensors lie in a buffer.
  enum class Role { trained, statistic, frozen };

  struct Entry {
    std::string name;  ///< such as "0.weight"
    const ParameterSpec* spec = nullptr;
    Index layer = 0;
    std::size_t partition = 0;
    Role role = Role::trained;
    Range range{};
  };

  /// All zeros. The blueprint must outlive it.
  explicit Parameters(const Blueprint& blueprint);

  /// In the order of the layers.
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
  [[nodiscard]] std::span<const Entry> entries_of(Index layer) const;
  /// Null if there is none.
  [[nodiscard]] const Entry* find(std::string_view name) const;
  /// Throws an InputError that gives the nearest name.
  [[nodiscard]] const Entry& at(std::string_view name) const;
  [[nodiscard]] std::span<const std::string_view> state_names() const { return state_names_; }

  /// Draws the first values.
  void initialise(std::uint64_t seed);

  [[nodiscard]] Tensor value(const Entry& entry) const;
  /// After a backward pass. For a running statistic it is the next value.
  [[nodiscard]] Tensor gradient(const Entry& entry) const;
  /// Whether the updater has state yet. If not, it is all zeros.
  [[nodiscard]] bool has_state() const { return has_state_; }
  [[nodiscard]] Tensor state(const Entry& entry, std::size_t slot) const;
  /// As `value` and `state`, with no copy. The state must exist.
  [[nodiscard]] TensorSource value_source(const Entry& entry) const;
  [[nodiscard]] TensorSource state_source(const Entry& entry, std::size_t slot) const;
  [[nodiscard]] bool are_finite() const;
  /// These cast to the network's type, and throw InputError for a wrong shape.
  void set_value(const Entry& entry, TensorView values);
  void set_gradient(const Entry& entry, TensorView values);
  void set_state(const Entry& entry, std::size_t slot, TensorView values);
  void zero_state();

  /// Moves every value that share of the way to the one of the same name and shape in `other`.
  void move_toward(const Parameters& other, double share);

  /// A network that only predicts never pays for these.
  void reserve_gradients();
  /// Frees the gradients and the prepared weights, which come back when they are needed.
  void release_memory();
  [[nodiscard]] std::size_t bytes_on(const Device& device) const;
  /// The address of each of a layer's parameters.
  [[nodiscard]] std::span<void* const> values_of(Index layer) const;
  [[nodiscard]] std::span<void* const> gradients_of(Index layer) const;

  [[nodiscard]] PreparedWeights& prepared() const { return prepared_; }

  /// The l1 and l2 part of the score.
  [[nodiscard]] double penalty() const;
  /// Returns the penalty too.
  [[nodiscard]] double add_penalty_gradients();
  /// Those of the trained values.
  void scale_gradients(double factor);
  /// Over all trained values together.
  [[nodiscard]] double gradient_norm() const;
  /// Applies the gradients, and moves the running statistics to their next values.
  void update(const UpdateRule& rule);

  /// One back end's buffers.
  struct Buffers {
    const Backend* backend;
    std::span<std::byte> values;
    std::span<std::byte> gradients;
    std::vector<std::span<std::byte>> state;
    /// The trained values lie before it, and the frozen ones after it.
    Range statistics;
  };
  [[nodiscard]] std::size_t partitions() const { return partitions_.size(); }
  [[nodiscard]] Buffers buffers(std::size_t partition);
  void reserve_state();

  // For a network on one back end, after its first update: what an update works on.
  [[nodiscard]] FlatParameters only_buffers() const;
  [[nodiscard]] Range only_statistics() const;

 private:
  struct Partition {
    const Backend* backend = nullptr;
    std::vector<Segment> segments{};
    /// The same in two parts, of which only Muon has the first.
    std::vector<Segment> matrices{};
    std::vector<Segment> elementwise{};
    std::unique_ptr<MatrixUpdate> matrix_update{};
    Index trained = 0;
    Index moving = 0;  ///< the trained values and the running statistics after them
    Index size = 0;
    Buffer values{};
    Buffer gradients{};
    std::vector<Buffer> state{};
    std::vector<void*> state_addresses{};
  };

  void place(Role role);
  [[nodiscard]] bool is_on_host(const Entry& entry) const;
  [[nodiscard]] Buffer zeros(const Partition& partition, Index count) const;
  [[nodiscard]] std::vector<void*> addresses(Buffer Partition::* buffer) const;
  [[nodiscard]] FlatParameters flat(const Partition& partition) const;
  void descend(const UpdateRule& rule, Partition& partition) const;
  [[nodiscard]] double regularize(bool add_gradients) const;
  [[nodiscard]] Tensor read(const Entry& entry, const Buffer& buffer) const;
  [[nodiscard]] TensorSource source(const Entry& entry, const Buffer& buffer) const;
  void write(const Entry& entry, TensorView values, const Buffer& buffer);

  const Blueprint& blueprint_;
  DType dtype_;
  std::span<const std::string_view> state_names_;
  std::vector<Partition> partitions_;
  std::vector<Entry> entries_;
  std::map<std::string_view, const Entry*> by_name_;
  std::vector<std::size_t> first_entry_;  ///< of each layer, and then their count
  std::vector<void*> value_addresses_;    ///< one for each entry
  std::vector<void*> gradient_addresses_;
  bool has_state_ = false;
  mutable PreparedWeights prepared_;
};

/// Throws an InputError that gives both shapes.
void check_shape(const Parameters::Entry& entry, const Shape& shape);

}  // namespace lamina
