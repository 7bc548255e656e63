#pragma once

#include <string>

#include "cli/init/proposal.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::cli {

/// A model for images that `init` is to fine-tune.
class Pretrained {
 public:
  /// Throws InputError unless the file is such a model.
  explicit Pretrained(const std::string& path);

  [[nodiscard]] const Shape& input() const { return model_.network.input; }

  /// Gives a proposal the model's frozen body, a new head, its preprocessing and a short training.
  void propose(Proposal& proposal, Index classes, Index batch_size, Index batches,
               const InitOptions& options) const;

 private:
  Model model_;
};

}  // namespace lamina::cli
