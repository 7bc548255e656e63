#include "nn/runtime/parameters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/random.hpp"
#include "core/text.hpp"
#include "nn/runtime/matrices.hpp"

namespace lamina {
namespace {

/// Linux grants more memory than it has, and ends the process that then uses it.
void require_room_for_values(const Device& device, std::size_t bytes) {
  // Drawing or loading the values takes a second copy for a moment.
  const std::size_t needed = &device == &host_device() ? 2 * bytes : bytes;
  if (needed <= std::size_t{16} << 20 || needed <= device.available()) return;
  throw InputError(fmt::format(
      "the parameters alone need {} of memory to set up, and {} is available; no batch size would "
      "fit, so use a smaller network or input",
      format_bytes(needed), format_bytes(device.available())));
}

Parameters::Role role_of(const Layer& layer, const ParameterSpec& spec) {
  if (layer.is_frozen) return Parameters::Role::frozen;
  return spec.is_statistic ? Parameters::Role::statistic : Parameters::Role::trained;
}

/// A value that equals its goal keeps its bits, and a share of 1 gives those of the goal.
void blend(void* values, DType dtype, TensorView goals, double share) {
  if (share == 1) return cast_values(goals, dtype, values);
  with_float_type(dtype, [&]<class T>() {
    with_float_type(goals.dtype(), [&]<class Goal>() {
      T* own = static_cast<T*>(values);
      std::ranges::transform(goals.values<Goal>(), std::span(own, goals.size()), own,
                             [step = static_cast<T>(share)](Goal goal, T value) {
                               return value + step * (static_cast<T>(goal) - value);
                             });
    });
  });
}

}  // namespace

Parameters::Parameters(const Blueprint& blueprint)
    : blueprint_(blueprint),
      dtype_(blueprint.graph.dtype()),
      state_names_(lamina::state_names(blueprint.graph.config().updater)) {
  for (const Layer& layer : blueprint.graph.layers()) {
    first_entry_.push_back(entries_.size());
    const Backend* backend = blueprint.assignments[layer.index].backend;
    for (const ParameterSpec& spec : layer.parameters) {
      const std::size_t partition =
          std::ranges::find(partitions_, backend, &Partition::backend) - partitions_.begin();
      if (partition == partitions_.size()) partitions_.push_back({backend});
      entries_.push_back(
          {layer.name + "." + spec.name, &spec, layer.index, partition, role_of(layer, spec)});
    }
  }
  first_entry_.push_back(entries_.size());
  for (const Entry& entry : entries_) by_name_.emplace(entry.name, &entry);
  for (const Role role : {Role::trained, Role::statistic, Role::frozen}) place(role);
  for (Partition& partition : partitions_) {
    require_room_for_values(partition.backend->device(), bytes_of(partition.size, dtype_));
    partition.values = zeros(partition, partition.size);
  }
  value_addresses_ = addresses(&Partition::values);
}

void Parameters::place(Role role) {
  const auto alignment = static_cast<Index>(memory_alignment / size_of(dtype_));
  for (Entry& entry : entries_) {
    const ParameterSpec& spec = *entry.spec;
    if (entry.role != role) continue;
    Partition& partition = partitions_[entry.partition];
    entry.range = {partition.size, partition.size + spec.shape.elements()};
    partition.size = round_up(entry.range.end, alignment);
    if (role != Role::frozen) partition.moving = partition.size;
    if (role != Role::trained) continue;
    const Layer& layer = blueprint_.graph.layers()[entry.layer];
    const bool is_matrix = std::holds_alternative<Muon>(blueprint_.graph.config().updater) &&
                           is_hidden_matrix(layer, spec);
    partition.segments.push_back({entry.range, spec.l1, spec.l2, spec.weight_decay,
                                  layer.learning_rate_factor, spec.is_lazy ? spec.shape[1] : 0,
                                  is_matrix ? spec.shape[0] : 1});
    (is_matrix ? partition.matrices : partition.elementwise).push_back(partition.segments.back());
    partition.trained = partition.size;
  }
}

Buffer Parameters::zeros(const Partition& partition, Index count) const {
  const Device& device = partition.backend->device();
  Buffer buffer(device, bytes_of(count, dtype_));
  if (count > 0) device.zero(buffer.data(), buffer.size());
  return buffer;
}

std::vector<void*> Parameters::addresses(Buffer Partition::* buffer) const {
  std::vector<void*> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    all.push_back((partitions_[entry.partition].*buffer).data() +
                  bytes_of(entry.range.begin, dtype_));
  }
  return all;
}

void Parameters::reserve_gradients() {
  if (!gradient_addresses_.empty()) return;
  for (Partition& partition : partitions_) partition.gradients = zeros(partition, partition.size);
  gradient_addresses_ = addresses(&Partition::gradients);
}

void Parameters::release_memory() {
  for (Partition& partition : partitions_) {
    partition.gradients = {};
    partition.matrix_update.reset();
  }
  gradient_addresses_.clear();
  prepared_.release();
}

std::size_t Parameters::bytes_on(const Device& device) const {
  std::size_t bytes = 0;
  for (const Partition& partition : partitions_) {
    if (&partition.backend->device() != &device) continue;
    bytes += partition.values.size() + partition.gradients.size();
    for (const Buffer& state : partition.state) bytes += state.size();
  }
  return bytes;
}

void Parameters::reserve_state() {
  for (Partition& partition : partitions_) {
    while (partition.state.size() < state_names_.size()) {
      partition.state.push_back(zeros(partition, partition.trained));
      partition.state_addresses.push_back(partition.state.back().data());
    }
  }
  has_state_ = true;
}

const Parameters::Entry* Parameters::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const Parameters::Entry& Parameters::at(std::string_view name) const {
  if (const Entry* entry = find(name)) return *entry;
  std::vector<std::string_view> names;
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) names.emplace_back(entry.name);
  throw InputError(unknown_name("parameter", name, names));
}

// Each tensor has a stream of its own, so changing one layer leaves the others' weights alone.
void Parameters::initialise(std::uint64_t seed) {
  for (const Entry& entry : entries_) {
    const std::uint64_t layer_key = stream_key(seed, Stream::weights, entry.layer);
    Random random(derive_key(layer_key, &entry - &entries_[first_entry_[entry.layer]]));
    const ParameterSpec& spec = *entry.spec;
    set_value(entry, spec.draw(spec, dtype_, random));
  }
}

Tensor Parameters::read(const Entry& entry, const Buffer& buffer) const {
  Tensor tensor(entry.spec->shape, dtype_);
  if (buffer.size() == 0) return tensor;
  partitions_[entry.partition].backend->device().download(
      tensor.bytes().data(), buffer.data() + bytes_of(entry.range.begin, dtype_),
      tensor.bytes().size());
  return tensor;
}

TensorSource Parameters::source(const Entry& entry, const Buffer& buffer) const {
  const auto read = [this, &entry, &buffer](const PieceSink& take) {
    constexpr Index most_values = Index{1} << 15;  // a piece stays in the cache
    const Device& device = partitions_[entry.partition].backend->device();
    Tensor piece;
    for (Index begin = entry.range.begin; begin < entry.range.end; begin += most_values) {
      piece.resize({std::min(most_values, entry.range.end - begin)}, dtype_);
      device.download(piece.bytes().data(), buffer.data() + bytes_of(begin, dtype_),
                      piece.bytes().size());
      take(piece);
    }
  };
  return {entry.spec->shape, dtype_, read};
}

void Parameters::write(const Entry& entry, TensorView values, const Buffer& buffer) {
  check_shape(entry, values.shape());
  Tensor cast;
  if (values.dtype() != dtype_) values = cast = Tensor(values, dtype_);
  partitions_[entry.partition].backend->device().upload(
      buffer.data() + bytes_of(entry.range.begin, dtype_), values.bytes().data(),
      values.bytes().size());
}

Tensor Parameters::value(const Entry& entry) const {
  return read(entry, partitions_[entry.partition].values);
}

Tensor Parameters::gradient(const Entry& entry) const {
  return read(entry, partitions_[entry.partition].gradients);
}

Tensor Parameters::state(const Entry& entry, std::size_t slot) const {
  if (!has_state_) return Tensor(entry.spec->shape, dtype_);
  return read(entry, partitions_[entry.partition].state[slot]);
}

TensorSource Parameters::value_source(const Entry& entry) const {
  return source(entry, partitions_[entry.partition].values);
}

TensorSource Parameters::state_source(const Entry& entry, std::size_t slot) const {
  return source(entry, partitions_[entry.partition].state[slot]);
}

bool Parameters::are_finite() const {
  bool finite = true;
  for (const Entry& entry : entries_) {
    value_source(entry).read([&](TensorView piece) { finite = finite && all_finite(piece); });
  }
  return finite;
}

void Parameters::set_value(const Entry& entry, TensorView values) {
  prepared_.mark_stale();
  write(entry, values, partitions_[entry.partition].values);
}

void Parameters::set_gradient(const Entry& entry, TensorView values) {
  reserve_gradients();
  write(entry, values, partitions_[entry.partition].gradients);
}

void Parameters::move_toward(const Parameters& other, double share) {
  prepared_.mark_stale();
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const Entry& own = entries_[i];
    const Entry& goal = other.at(own.name);
    if (is_on_host(own) && other.is_on_host(goal)) {
      const void* theirs = other.value_addresses_[&goal - other.entries_.data()];
      blend(value_addresses_[i], dtype_, {goal.spec->shape, other.dtype_, theirs}, share);
    } else {
      Tensor values = value(own);
      blend(values.bytes().data(), dtype_, other.value(goal), share);
      set_value(own, values);
    }
  }
}

bool Parameters::is_on_host(const Entry& entry) const {
  return &partitions_[entry.partition].backend->device() == &host_device();
}

void Parameters::set_state(const Entry& entry, std::size_t slot, TensorView values) {
  reserve_state();
  write(entry, values, partitions_[entry.partition].state[slot]);
}

void Parameters::zero_state() {
  for (const Entry& entry : entries()) {
    if (!has_state_ || entry.role != Role::trained) continue;
    for (std::size_t slot = 0; slot < state_names_.size(); ++slot) {
      set_state(entry, slot, Tensor(entry.spec->shape));
    }
  }
}

std::span<const Parameters::Entry> Parameters::entries_of(Index layer) const {
  return entries().subspan(first_entry_[layer], blueprint_.graph.layers()[layer].parameters.size());
}

std::span<void* const> Parameters::values_of(Index layer) const {
  return std::span(value_addresses_).subspan(first_entry_[layer], entries_of(layer).size());
}

std::span<void* const> Parameters::gradients_of(Index layer) const {
  return std::span(gradient_addresses_).subspan(first_entry_[layer], entries_of(layer).size());
}

FlatParameters Parameters::flat(const Partition& partition) const {
  return {.dtype = dtype_,
          .segments = partition.segments,
          .values = partition.values.data(),
          .threads = blueprint_.threads};
}

double Parameters::regularize(bool add_gradients) const {
  double penalty = 0;
  for (const Partition& partition : partitions_) {
    FlatParameters view = flat(partition);
    if (add_gradients) view.gradients = partition.gradients.data();
    penalty += partition.backend->update_kernel().regularize(view);
  }
  return penalty;
}

double Parameters::penalty() const { return regularize(false); }
double Parameters::add_penalty_gradients() { return regularize(true); }

void Parameters::scale_gradients(double factor) {
  for (const Partition& partition : partitions_) {
    FlatParameters view = flat(partition);
    view.gradients = partition.gradients.data();
    partition.backend->update_kernel().scale_gradients(view, factor);
  }
}

double Parameters::gradient_norm() const {
  double squares = 0;
  for (const Partition& partition : partitions_) {
    FlatParameters view = flat(partition);
    view.gradients = partition.gradients.data();
    squares += partition.backend->update_kernel().squared_norm(view);
  }
  return std::sqrt(squares);
}

void Parameters::descend(const UpdateRule& rule, Partition& partition) const {
  FlatParameters view = flat(partition);
  view.gradients = partition.gradients.data();
  view.state = partition.state_addresses;
  view.segments = partition.elementwise;
  partition.backend->update_kernel().update(rule, view);
  if (partition.matrices.empty()) return;
  view.segments = partition.matrices;
  if (!partition.matrix_update)
    partition.matrix_update = make_matrix_update(*partition.backend, view);
  partition.matrix_update->update(rule, view);
}

void Parameters::update(const UpdateRule& rule) {
  prepared_.mark_trained_stale();
  reserve_state();
  for (Partition& partition : partitions_) {
    descend(rule, partition);
    const std::size_t start = bytes_of(partition.trained, dtype_);
    if (partition.moving == partition.trained) continue;
    partition.backend->device().copy(partition.values.data() + start,
                                     partition.gradients.data() + start,
                                     bytes_of(partition.moving - partition.trained, dtype_));
  }
}

Parameters::Buffers Parameters::buffers(std::size_t partition) {
  const Partition& part = partitions_[partition];
  const auto bytes = [](const Buffer& buffer) { return std::span(buffer.data(), buffer.size()); };
  Buffers all{
      part.backend, bytes(part.values), bytes(part.gradients), {}, {part.trained, part.moving}};
  std::ranges::transform(part.state, std::back_inserter(all.state), bytes);
  return all;
}

FlatParameters Parameters::only_buffers() const {
  FlatParameters view = flat(partitions_.front());
  view.gradients = partitions_.front().gradients.data();
  view.state = partitions_.front().state_addresses;
  return view;
}

Range Parameters::only_statistics() const {
  return {partitions_.front().trained, partitions_.front().moving};
}

void check_shape(const Parameters::Entry& entry, const Shape& shape) {
  if (shape != entry.spec->shape) {
    throw InputError(
        fmt::format("\"{}\" is {} in the network, but the values given are {}; use values made for "
                    "this network",
                    entry.name, to_string(entry.spec->shape), to_string(shape)));
  }
}

}  // namespace lamina
