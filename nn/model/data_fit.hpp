#pragma once

// Each throws InputError unless the network suits that kind of data.

#include <lamina/preprocessing.hpp>
#include <lamina/task.hpp>

namespace lamina {

class Graph;

void check_fit(const ForecastOptions& forecast, const Task& task);
void check_fit(const TextPreprocessing& text, const Graph& graph);
void check_fit(const Preprocessing& preprocessing, const Graph& graph);

}  // namespace lamina
