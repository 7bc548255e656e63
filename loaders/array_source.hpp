#pragma once

#include <filesystem>
#include <vector>

#include <lamina/data_set.hpp>

namespace lamina {

class Graph;

/// Puts zeros in the padding of checked sequences, so that no later check or digest sees it.
void clear_padding(const Graph& graph, DataSet& data);

/// Throws InputError if some `rows` hold NaN, or a value that is infinite in the network's type.
void require_finite(TensorView array, const std::vector<Index>& rows, DType dtype,
                    const std::filesystem::path& file);

}  // namespace lamina
