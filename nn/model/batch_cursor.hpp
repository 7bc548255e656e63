#pragma once

#include <lamina/data_set.hpp>
#include <lamina/error.hpp>

namespace lamina {

class Team;

/// The batches that an iterator has left. A rank that runs out goes on with empty ones, since
/// others may have more, and its caller ends the pass once all have none.
class BatchCursor {
 public:
  BatchCursor(DataSetIterator& data, const Team* team) : data_(data), has_team_(team != nullptr) {}

  [[nodiscard]] bool next() {
    if (!has_ended_ && data_.next(batch_)) return true;
    has_ended_ = true;
    batch_ = {};
    return has_team_;
  }
  [[nodiscard]] const DataSet& batch() const { return batch_; }

 private:
  DataSetIterator& data_;
  bool has_team_;
  bool has_ended_ = false;
  DataSet batch_;
};

[[noreturn]] inline void fail_as_without_batches() {
  throw InputError("the iterator gave no batches; check that its reset() starts a new pass");
}

}  // namespace lamina
