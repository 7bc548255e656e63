#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "loaders/images/picture.hpp"

namespace lamina {

/// Loads the images that coming batches need, on threads of the lowest priority. They use the time
/// that training leaves, and seldom take a core from it. So that they cannot hold training up
/// either, nobody waits for their results, and it does no harm if none can start.
class DecodeAhead {
 public:
  using Load = std::function<Picture(Index example)>;

  DecodeAhead(Load load, int threads);
  DecodeAhead(const DecodeAhead&) = delete;
  DecodeAhead& operator=(const DecodeAhead&) = delete;
  ~DecodeAhead();

  /// Replaces the list of examples to load, soonest first, and forgets all others.
  void want(const std::vector<Index>& examples);
  /// Hands the picture over if it is ready.
  [[nodiscard]] std::optional<Picture> take(Index example);

 private:
  class Crew;

  /// The child of a fork has none of the threads, and one may have held the lock. So it can neither
  /// use nor destroy its parent's crew.
  void abandon_if_forked();
  Crew& crew();

  Load load_;
  int threads_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace lamina
