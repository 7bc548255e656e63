#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/config.hpp>
#include <lamina/data_set.hpp>
#include <lamina/evaluation.hpp>
#include <lamina/listener.hpp>
#include <lamina/preprocessing.hpp>
#include <lamina/sequences.hpp>
#include <lamina/task.hpp>

namespace lamina {

struct NetworkState;
/// The ranks that train one network together. <lamina/mpi.hpp> makes one.
class Team;

struct FitOptions {
  Index epochs = 1;
  std::stop_token stop{};
  /// For this call only. They hear of everything after the network's own listeners.
  std::vector<std::shared_ptr<TrainingListener>> listeners{};
  /// If given, it is called after an epoch's last step, and the listeners hear its result. The
  /// epoch ends only once it has returned, so an exception from it leaves just this call to be
  /// repeated.
  std::function<Evaluation()> validate{};
};

/// How far training has come.
struct TrainingProgress {
  Index iteration = 0;
  Index epoch = 0;
  /// How many batches of that epoch are done.
  Index batch = 0;
};

/// Sees what an evaluation counts, a part at a time and in order. An exception ends the evaluation.
using OutputCallback = std::function<void(TensorView outputs, TensorView labels)>;

/// The result of one training-mode pass with no update.
struct Gradients {
  double score = 0;
  Tensor output{};
  /// The gradient of the score, under the name of each trained parameter.
  NamedTensors parameters{};
};

/// The result of one pass forward and back, in either mode, with no update.
struct BackwardResult {
  /// 0 if the pass had no labels.
  double score = 0;
  Tensor output{};
  /// It has the shape of the features. For uint8 pixels, it is that of the values from 0 to 1, and
  /// for ids it holds zeros.
  Tensor input_gradient{};
  /// Under the name of each trained parameter.
  NamedTensors gradients{};
  /// In training mode, the values that a step would give the running statistics.
  NamedTensors statistics{};
};

/// What `load_weights` or `load_start` did, by tensor name.
struct WeightReport {
  std::vector<std::string> loaded{};
  /// In the network, but not in the file.
  std::vector<std::string> unchanged{};
  /// In the file, but not in the network.
  std::vector<std::string> skipped{};
  /// For people to read: why `load_start` left the output layer fresh, if it did.
  std::string head{};
};

/// A network with its parameters and its updater's state.
///
/// Many threads may call const functions at once, but not beside a non-const one. Features are
/// [N, C, H, W], or flat rows with as many values, in any DType. Sequences are [N, C, T], or [N, T]
/// ids, with any T that the layers allow. Failures throw an Error.
class MultiLayerNetwork {
 public:
  /// Draws the weights from the config's seed.
  explicit MultiLayerNetwork(const NetworkConfig& config, const RuntimeConfig& runtime = {});
  MultiLayerNetwork(MultiLayerNetwork&& other) noexcept;
  MultiLayerNetwork& operator=(MultiLayerNetwork&& other) noexcept;
  ~MultiLayerNetwork();

  /// From a model file, or from the published safetensors file of a known family. The path may
  /// be that of the file's folder.
  [[nodiscard]] static MultiLayerNetwork load(const std::filesystem::path& path,
                                              const RuntimeConfig& runtime = {});
  /// Writes a safetensors file from which training can go on. It replaces whole or not at all.
  void save(const std::filesystem::path& path) const;
  /// The same two for the contents of such a file.
  [[nodiscard]] static MultiLayerNetwork from_bytes(std::span<const std::byte> bytes,
                                                    const RuntimeConfig& runtime = {});
  [[nodiscard]] std::vector<std::byte> to_bytes() const;
  /// An independent copy of everything but the listeners and the team.
  [[nodiscard]] MultiLayerNetwork clone() const;

  // Training.

  /// One step. Returns the score before the update.
  double fit(const DataSet& batch);
  /// The same on the caller's own buffers, as for a DataSet's three tensors.
  double fit(TensorView features, TensorView labels, const std::optional<TensorView>& weights = {});
  /// Runs `epochs` more epochs. An epoch that was left unfinished, by a stop, by an exception or in
  /// the file that the network was loaded from, is the first of them and goes on from its next
  /// batch. If the data ends before that and is not what the epoch began on, it starts afresh.
  void fit(DataSetIterator& data, Index epochs = 1);
  /// Returns false if the token or a listener stopped it first.
  bool fit(DataSetIterator& data, const FitOptions& options);
  void add_listener(std::shared_ptr<TrainingListener> listener);
  /// For a loop of single steps: counts an epoch, which moves a schedule by epoch on.
  void end_epoch();
  /// Has the next `fit` start the current epoch from its first batch, as other data needs.
  void restart_epoch();

  // Prediction and evaluation. Any number of examples fits in memory in inference mode, because it
  // runs a part at a time. In training mode they are one batch, and get the next step's dropout.

  /// [N, n_out], or after a `loss` layer the shape of its input.
  [[nodiscard]] Tensor output(TensorView features) const;
  [[nodiscard]] Tensor output(TensorView features, Mode mode) const;
  /// Resizes `result`, which must not hold the features. It allocates nothing once that has the
  /// room and a batch of this size has run.
  void output(TensorView features, Tensor& result) const;
  /// One layer's output, as [N, ...]: an embedding.
  [[nodiscard]] Tensor output(TensorView features, std::string_view layer) const;
  /// Every layer's output, under the layer's name.
  [[nodiscard]] NamedTensors activations(TensorView features, Mode mode = Mode::inference) const;
  /// The mean loss per example, plus the l1 and l2 penalty.
  [[nodiscard]] double score(const DataSet& data, Mode mode = Mode::inference) const;
  /// [N]: each example's loss, without its weight or the penalty.
  [[nodiscard]] Tensor losses(const DataSet& data, Mode mode = Mode::inference) const;
  /// The examples' weights count in the score alone.
  [[nodiscard]] Evaluation evaluate(const DataSet& data) const;
  [[nodiscard]] Evaluation evaluate(TensorView features, TensorView labels) const;
  [[nodiscard]] Evaluation evaluate(DataSetIterator& data) const;
  [[nodiscard]] Evaluation evaluate(DataSetIterator& data, const OutputCallback& see) const;

  // The same for sequences of different lengths. Outputs that are sequences are 0 in their padding.

  [[nodiscard]] Tensor output(const PaddedSequences& sequences, Mode mode = Mode::inference) const;
  [[nodiscard]] Tensor output(const PaddedSequences& sequences, std::string_view layer) const;
  [[nodiscard]] NamedTensors activations(const PaddedSequences& sequences,
                                         Mode mode = Mode::inference) const;

  // A step at a time, for a network in which no output depends on a later step.

  /// The start of `batch` sequences. Attention keeps the keys and values of up to `most_steps`
  /// steps there; 0 stands for the T of the network's input. Throws InputError, and names the
  /// layer, if the network needs whole sequences.
  [[nodiscard]] SequenceState make_state(Index batch = 1, Index most_steps = 0) const;
  /// Gives the outputs for the next steps of the state's sequences, as `output` would for the whole
  /// of them. `features` are [N, C, steps] or [N, steps] ids, or one step as [N, C] or [N]. It
  /// resizes `result`, and allocates nothing once it has run with these sizes.
  void step(TensorView features, SequenceState& state, Tensor& result) const;

  // Loops of your own.

  [[nodiscard]] Gradients gradients(const DataSet& batch) const;
  /// The gradients of the score.
  [[nodiscard]] BackwardResult backward(const DataSet& batch, Mode mode = Mode::training) const;
  /// The gradients of the sum of `output(features, mode)` times `output_gradient`, which has the
  /// same shape. The network's own loss plays no part, and neither do `l1` and `l2`.
  [[nodiscard]] BackwardResult backward(TensorView features, TensorView output_gradient,
                                        Mode mode = Mode::training) const;
  [[nodiscard]] BackwardResult backward(const PaddedSequences& sequences,
                                        TensorView output_gradient,
                                        Mode mode = Mode::training) const;
  /// One step of the updater, with its clipping and weight decay, and one gradient for each trained
  /// parameter. Running statistics that are not given stay. If it throws, nothing has changed.
  void apply_gradients(const NamedTensors& gradients, const NamedTensors& statistics = {});
  /// That of the next step.
  [[nodiscard]] double learning_rate() const;
  /// Replaces the config's number or schedule.
  void set_learning_rate(const LearningRate& rate);
  /// It multiplies that number or schedule. It starts as 1, and the model file keeps it.
  [[nodiscard]] double learning_rate_factor() const;
  void set_learning_rate_factor(double factor);
  /// Moves each parameter and running statistic `share` of the way to that of `other`, as a moving
  /// average or a target network does. Throws InputError unless their names and shapes agree.
  void move_toward(const MultiLayerNetwork& other, double share);

  // What the network holds.

  /// Such as "0.weight" and "norm.running_mean", in the order of the layers.
  [[nodiscard]] std::vector<std::string> parameter_names() const;
  [[nodiscard]] Tensor parameter(std::string_view name) const;
  /// Throws InputError for an unknown name or another shape.
  void set_parameter(std::string_view name, TensorView values);
  /// Takes tensors by name from a model or a bare safetensors file. If one has the wrong shape, or
  /// none matches, it throws and changes nothing.
  WeightReport load_weights(const std::filesystem::path& path);
  [[nodiscard]] bool has_finite_parameters() const;

  [[nodiscard]] Task task() const;
  /// Throws InputError if the loss cannot serve that kind.
  void set_task(TaskKind kind);
  /// In id order. They are "0", "1" and so on until they are set. A single sigmoid output has two,
  /// and is the probability of the second.
  [[nodiscard]] const std::vector<std::string>& class_names() const&;
  [[nodiscard]] std::vector<std::string> class_names() const&& { return class_names(); }
  /// Throws InputError unless there is one for each class.
  void set_class_names(std::vector<std::string> names);
  /// How <lamina/loaders.hpp> turns a picture or a row into features. `output` does not apply it.
  [[nodiscard]] const Preprocessing& preprocessing() const&;
  [[nodiscard]] Preprocessing preprocessing() const&& { return preprocessing(); }
  /// Throws InputError if it does not give the network's input, or scales a probability.
  void set_preprocessing(Preprocessing preprocessing);

  [[nodiscard]] const NetworkConfig& config() const&;
  [[nodiscard]] NetworkConfig config() const&& { return config(); }
  /// Its layers, shapes, parameters and helpers, as text.
  [[nodiscard]] std::string summary() const;
  /// How many steps and how many epochs it has been trained for.
  [[nodiscard]] Index iteration() const { return progress().iteration; }
  [[nodiscard]] Index epoch() const { return progress().epoch; }
  [[nodiscard]] TrainingProgress progress() const;
  /// How many of the iterations changed no parameter, because float16's gradients overflowed.
  [[nodiscard]] Index skipped_steps() const;
  /// What the next step multiplies the loss by. It is 1 in any precision but float16.
  [[nodiscard]] double loss_scale() const;

  // Resources.

  [[nodiscard]] Index threads() const;
  [[nodiscard]] Precision precision() const;
  /// A line each, to show to the user: what its check of the GPU found (see `CudnnOptions::check`),
  /// and what was guessed about a published model.
  [[nodiscard]] std::vector<std::string> warnings() const;
  /// Throws an InputError that gives a batch size that would fit, unless training on this one does.
  void require_memory_for(Index batch_size);
  /// Frees all that the next call can make again, so that training and evaluation need not hold
  /// their memory at once.
  void release_memory();

  /// From now on, each batch that it trains or evaluates on is this rank's share of the team's.
  /// Every rank makes this call and those, in the same order, and a stop on one stops all.
  void join(std::shared_ptr<Team> team, RankStatistics statistics = RankStatistics::global);
  /// Null if it works alone.
  [[nodiscard]] Team* team() const;
  /// Gives every rank the parameters, updater state, progress and task of rank 0, as each epoch of
  /// `fit` does first. It does nothing without a team.
  void copy_from_leader();

 private:
  friend NetworkState& state_of(const MultiLayerNetwork& network);

  explicit MultiLayerNetwork(std::unique_ptr<NetworkState> state);

  std::unique_ptr<NetworkState> state_;
};

}  // namespace lamina
