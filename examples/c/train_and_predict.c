/* Trains a small network to tell the inside of a circle from the outside, saves it, loads it again
 * and predicts. Build it with: cc train_and_predict.c $(pkg-config --cflags --libs lamina-c) */

#include <stdio.h>
#include <stdlib.h>

#include <lamina/lamina.h>

#define POINTS 900

static const char* const config =
    "{\"input\": [2],"
    " \"updater\": {\"type\": \"adam\", \"learning_rate\": 0.01},"
    " \"layers\": [{\"type\": \"dense\", \"n_out\": 32, \"activation\": \"tanh\"},"
    "              {\"type\": \"output\", \"n_out\": 2}]}";

static void check(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "error: %s\n", lamina_last_error());
  exit(EXIT_FAILURE);
}

/* It stops the training once the score is as low as its user data. */
static int32_t on_epoch(const lamina_event* event) {
  const double* good_enough = event->user_data;
  if (event->epoch % 10 == 0) printf("epoch %d: score %.3f\n", (int)event->epoch, event->score);
  return event->score < *good_enough;
}

static void train(const char* path) {
  static float points[POINTS][2];
  static int32_t is_inside[POINTS];
  for (int i = 0; i < POINTS; ++i) {
    const int column = i % 30;
    const int row = i / 30;
    const float x = points[i][0] = (float)column / 14.5F - 1;
    const float y = points[i][1] = (float)row / 14.5F - 1;
    is_inside[i] = x * x + y * y < 0.5F;
  }
  const lamina_data data = {.features = {points, LAMINA_FLOAT32, 2, {POINTS, 2}},
                            .labels = {is_inside, LAMINA_INT32, 1, {POINTS}}};
  double good_enough = 0.06;
  lamina_monitor* monitor = NULL;
  lamina_network* network = NULL;
  check(lamina_monitor_create(on_epoch, &good_enough, LAMINA_EVENT_EPOCH, &monitor));
  check(lamina_network_create(config, NULL, NULL, &network));
  check(lamina_network_fit(network, &data, NULL, "{\"epochs\": 200}", monitor, NULL));
  check(lamina_network_save(network, path));
  check(lamina_network_free(network));
  check(lamina_monitor_free(monitor));
}

static float probability_of_inside(const lamina_network* network, float x, float y) {
  const float point[2] = {x, y};
  const lamina_data data = {.features = {point, LAMINA_FLOAT32, 2, {1, 2}}};
  lamina_result* result = NULL;
  lamina_array outputs;
  check(lamina_network_output(network, &data, NULL, NULL, &result));
  check(lamina_result_array(result, &outputs));
  const float probability = ((const float*)outputs.data)[1];
  check(lamina_result_free(result));
  printf("(%g, %g) is inside with probability %.3f\n", x, y, probability);
  return probability;
}

int main(void) {
  lamina_network* model = NULL;
  train("circle.safetensors");
  check(lamina_network_load("circle.safetensors", NULL, NULL, &model));
  const float centre = probability_of_inside(model, 0.1F, 0.2F);
  const float corner = probability_of_inside(model, 0.9F, -0.8F);
  check(lamina_network_free(model));
  return centre > 0.9F && corner < 0.1F ? EXIT_SUCCESS : EXIT_FAILURE;
}
