#pragma once

#include "nn/model/model_file.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

/// A model for images that is to be fine-tuned.
class Pretrained {
 public:
  /// Throws InputError unless `pretrained` is such a model, or if `out` holds a model's settings.
  explicit Pretrained(const ProposeOptions& options);

  [[nodiscard]] const Shape& input() const { return model_.network.input; }
  /// Without its tensors. The last layer is its head, or a `loss` that only passes features on.
  [[nodiscard]] const Model& model() const { return model_; }

  /// Gives a draft the model's frozen body, a new head, its preprocessing and a short training.
  void propose(Draft& draft, Index classes, Index batch_size, Index batches,
               const ProposeOptions& options) const;
  /// Gives a draft a network that was built on the model's layers, the model as `training.weights`,
  /// and its preprocessing. The updater and the rest of `training` are left to the caller.
  void propose_body(Draft& draft, const NetworkConfig& network,
                    const ProposeOptions& options) const;

 private:
  Model model_;
};

}  // namespace lamina::training
