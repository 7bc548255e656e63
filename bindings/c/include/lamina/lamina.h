/* Lamina's C API, in C99. Link lamina::c, or ask pkg-config for lamina-c. See docs/c.md.
 *
 * A function returns LAMINA_OK, or else a status that lamina_last_error explains. It then sets each
 * place for a new handle to NULL. Each handle that it does give must be
 * freed with the _free function of its type. A handle that is NULL, freed or of another type gives
 * LAMINA_INPUT_ERROR.
 *
 * Text is UTF-8 and ends with a zero byte. `options` is a JSON object or NULL, `monitor` may be
 * NULL, and an unknown key is an error. No function keeps a pointer past its return, except for
 * those that lamina_monitor_create takes.
 *
 * Later releases keep this binary interface. They add functions, constants, options, and members
 * at the end of lamina_event; ask lamina_api_version before you read such a member. */

#ifndef LAMINA_LAMINA_H
#define LAMINA_LAMINA_H

/* NOLINTBEGIN(readability-identifier-naming): C has one namespace, so every name has a prefix. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/** It rises with each release that adds to this header. */
#define LAMINA_C_API_VERSION 1

/* Statuses */

typedef int32_t lamina_status;
enum {
  LAMINA_OK = 0,
  /** A config, a file, a handle or another argument is wrong. */
  LAMINA_INPUT_ERROR = 1,
  /** A score or a weight is not finite. A step whose score is not finite changes nothing. */
  LAMINA_DIVERGED = 2,
  /** The helpers that were asked for cannot run on this machine. */
  LAMINA_UNAVAILABLE = 3,
  LAMINA_OUT_OF_MEMORY = 4,
  /** The monitor has ended the call. */
  LAMINA_CANCELLED = 5,
  /** Any other failure, such as that of a disk or a GPU. */
  LAMINA_FAILED = 6
};

/** The message of this thread's latest failure, or "". It lasts until the next one. */
const char* lamina_last_error(void);
/** Such as "0.1.0". */
const char* lamina_version(void);
/** The LAMINA_C_API_VERSION of the library. */
int32_t lamina_api_version(void);

/* Data */

enum {
  LAMINA_FLOAT32 = 1,
  LAMINA_FLOAT64 = 2,
  LAMINA_INT64 = 3,
  /** As features, these are pixels and are scaled to [0, 1], unless the network takes ids. */
  LAMINA_UINT8 = 4,
  /** It is copied to LAMINA_INT64. The four types above are read in place. */
  LAMINA_INT32 = 5,
  /** Only for a column, whose values are then `const char*`. */
  LAMINA_TEXT = 6
};

#define LAMINA_MAX_RANK 8

/** Row-major values with no gaps, such as {values, LAMINA_FLOAT32, 2, {100, 4}}. */
typedef struct lamina_array {
  const void* data;
  int32_t dtype;
  int32_t rank;
  int64_t shape[LAMINA_MAX_RANK];
} lamina_array;

/** Examples along the first axis. A lamina_array whose members are all 0 is left out. */
typedef struct lamina_data {
  /** [N, C, H, W], [N, features], sequences of [N, C, T], or [N, T] ids. */
  lamina_array features;
  /** Class ids or targets. Prediction needs none. */
  lamina_array labels;
  /** [N]: a factor for each example's loss. */
  lamina_array weights;
  /** [N]: the number of real steps in each sequence. */
  lamina_array lengths;
} lamina_data;

/** A picture of any size: rows from the top, with a byte for each channel. */
typedef struct lamina_pixels {
  const uint8_t* data;
  int64_t width;
  int64_t height;
  /** 1 is grey and 3 is colour. 2 and 4 add an alpha. */
  int64_t channels;
  /** The bytes from one row to the next, or 0 if rows have no padding. */
  int64_t stride;
  /** Unless it is 0, blue comes first. */
  int32_t is_bgr;
} lamina_pixels;

/** A value for each row. NaN, and text that is NULL or empty, are missing. Text is read as the cell
 * of a CSV is, so it may be a date or a number. */
typedef struct lamina_column {
  const char* name;
  int32_t dtype;
  const void* values;
} lamina_column;

/** A table in memory. */
typedef struct lamina_rows {
  const lamina_column* columns;
  int64_t column_count;
  int64_t row_count;
} lamina_rows;

/* Results. Each function says which parts its result has. They last until it is freed. */

typedef struct lamina_result lamina_result;

lamina_status lamina_result_array(const lamina_result* result, lamina_array* array);
lamina_status lamina_result_json(const lamina_result* result, const char** json);
/** What the command of the same job prints for people. */
lamina_status lamina_result_text(const lamina_result* result, const char** text);
/** Each _free function takes NULL too. */
lamina_status lamina_result_free(lamina_result* result);

/* Monitors: callbacks and cancellation */

enum {
  /** Each has a line of `text`. */
  LAMINA_EVENT_NOTICE = 1,
  LAMINA_EVENT_WARNING = 2,
  /** Long work is going on, with `text` and `done`. These come at most once in a millisecond, and
   * less often if the callback would take over 2% of the time. */
  LAMINA_EVENT_PROGRESS = 4,
  /** After each training step, with `iteration`, `epoch`, `score` and `learning_rate`. */
  LAMINA_EVENT_STEP = 8,
  /** After each epoch, with `epoch`, its mean `score`, `json`, and a `text` that may be empty. */
  LAMINA_EVENT_EPOCH = 16,
  /** Those of this version. */
  LAMINA_EVENT_ALL = 31
};

/** It lasts for the call that it is given to. No pointer in it is NULL, but for `user_data`. */
typedef struct lamina_event {
  int32_t kind;
  void* user_data;
  const char* text;
  const char* json;
  /** From 0 to 1, or NaN if that is not known. */
  double done;
  /** Both count from 0. */
  int64_t iteration;
  int64_t epoch;
  double score;
  double learning_rate;
} lamina_event;

/** It runs on the thread of the call, and must return. Any result but 0 cancels that call. It may
 * use this API, but changes no network during a call that reads one, such as a prediction. */
typedef int32_t (*lamina_callback)(const lamina_event* event);

typedef struct lamina_monitor lamina_monitor;

/** `events` is a sum of the kinds that `callback` is to hear. With no callback, it only cancels. */
lamina_status lamina_monitor_create(lamina_callback callback, void* user_data, int32_t events,
                                    lamina_monitor** monitor);
/** Cancels every call that has this monitor, now or later. Any thread may call it, but a signal
 * handler may not: let that set a flag, and the callback return it. */
lamina_status lamina_monitor_cancel(lamina_monitor* monitor);
/** Calls that are under way go on using its callback and `user_data`. */
lamina_status lamina_monitor_free(lamina_monitor* monitor);

/* Networks. Any number of threads may use one. A call that changes it waits for those that read
 * it, and training makes way for others between its steps. */

typedef struct lamina_network lamina_network;

/** `config` is the JSON of a config's "network". `runtime` is that of its "runtime", or NULL. */
lamina_status lamina_network_create(const char* config, const char* runtime,
                                    lamina_monitor* monitor, lamina_network** network);
/** From a model file, or the published file or folder of a known family. */
lamina_status lamina_network_load(const char* path, const char* runtime, lamina_monitor* monitor,
                                  lamina_network** network);
lamina_status lamina_network_from_bytes(const void* bytes, size_t size, const char* runtime,
                                        lamina_monitor* monitor, lamina_network** network);
lamina_status lamina_network_copy(const lamina_network* network, lamina_network** copy);
/** Calls that are using it go on to their ends. */
lamina_status lamina_network_free(lamina_network* network);

/** It replaces the file whole or not at all. */
lamina_status lamina_network_save(const lamina_network* network, const char* path);
/** An array of bytes: the content of that file. */
lamina_status lamina_network_to_bytes(const lamina_network* network, lamina_result** result);

/** JSON: the value of "config", "runtime", "task", "class_names", "parameter_names", "iteration",
 * "epoch", "learning_rate", "thresholds", or "columns", which a model of a table reads. */
lamina_status lamina_network_get(const lamina_network* network, const char* key,
                                 lamina_result** result);
/** Sets "task", "class_names", "learning_rate" or "thresholds" to a JSON value. */
lamina_status lamina_network_set(lamina_network* network, const char* key, const char* json);
/** JSON and text. Option: batch_size. */
lamina_status lamina_network_summary(const lamina_network* network, const char* options,
                                     lamina_result** result);
/** An array. Names are such as "0.weight". */
lamina_status lamina_network_get_parameter(const lamina_network* network, const char* name,
                                           lamina_result** result);
lamina_status lamina_network_set_parameter(lamina_network* network, const char* name,
                                           const lamina_array* values);
/** Takes tensors by name from a model or a bare safetensors file. The monitor hears which. */
lamina_status lamina_network_load_weights(lamina_network* network, const char* path,
                                          lamina_monitor* monitor);

/* Training. Once it has begun, cancelling ends it after the current step, with LAMINA_OK and
 * "finished": false. These functions take NULL for `result`, `score` and `validation`. */

/** JSON and text. Options: epochs, batch_size, shuffle, resume. */
lamina_status lamina_network_fit(lamina_network* network, const lamina_data* data,
                                 const lamina_data* validation, const char* options,
                                 lamina_monitor* monitor, lamina_result** result);
/** One step. `score` is that before the update. */
lamina_status lamina_network_fit_batch(lamina_network* network, const lamina_data* batch,
                                       double* score);

/* Prediction. Each result has an array of [N, ...], in the order of the inputs. */

/** The features go into the network as they are. Option: layer. */
lamina_status lamina_network_output(const lamina_network* network, const lamina_data* data,
                                    const char* options, lamina_monitor* monitor,
                                    lamina_result** result);

/* These four apply the model's preprocessing, and give numbers in the label's own units. */

/** As `lamina predict` takes an .npy file. Option: layer. */
lamina_status lamina_network_predict_array(const lamina_network* network, const lamina_data* data,
                                           const char* options, lamina_monitor* monitor,
                                           lamina_result** result);
/** Option: layer. */
lamina_status lamina_network_predict_pixels(const lamina_network* network,
                                            const lamina_pixels* pictures, int64_t count,
                                            const char* options, lamina_monitor* monitor,
                                            lamina_result** result);
/** Columns are found by name. Options: layer, overrides. */
lamina_status lamina_network_predict_rows(const lamina_network* network, const lamina_rows* rows,
                                          const char* options, lamina_monitor* monitor,
                                          lamina_result** result);
/** Images, folders, tables or arrays. It has JSON and text too.
 * Options: layer, top, probabilities, keep, images, lengths, overrides. */
lamina_status lamina_network_predict_files(const lamina_network* network, const char* const* paths,
                                           int64_t count, const char* options,
                                           lamina_monitor* monitor, lamina_result** result);

/** JSON: for each example of `outputs`, a list of its `count` likeliest classes, each with "id",
 * "name" and "probability". With 0, the list has the class that the model chooses, or for several
 * labels all that pass their thresholds. */
lamina_status lamina_network_top_classes(const lamina_network* network, const lamina_array* outputs,
                                         int64_t count, lamina_result** result);
/** Text that a model of plain text makes. Options: prompt, length, temperature, seed. */
lamina_status lamina_network_generate(const lamina_network* network, const char* options,
                                      lamina_monitor* monitor, lamina_result** result);

/* Evaluation and validation. Each result has the JSON and the text of the command. */

/** Option: top. */
lamina_status lamina_network_evaluate(const lamina_network* network, const lamina_data* data,
                                      const char* options, lamina_monitor* monitor,
                                      lamina_result** result);
/** The rows have the model's label among their columns. Options: top, overrides. */
lamina_status lamina_network_evaluate_rows(const lamina_network* network, const lamina_rows* rows,
                                           const char* options, lamina_monitor* monitor,
                                           lamina_result** result);
/** A config, a folder of images or a table.
 * Options: top, masks, targets, images, unlabelled, overrides. */
lamina_status lamina_network_evaluate_files(const lamina_network* network, const char* path,
                                            const char* options, lamina_monitor* monitor,
                                            lamina_result** result);
/** Checks the network's helpers against the reference, on its own weights. A disagreement gives
 * LAMINA_OK and "passed": false. Options: layers, workspace, batch_size. */
lamina_status lamina_network_validate(const lamina_network* network, const char* options,
                                      lamina_monitor* monitor, lamina_result** result);

/* The commands. Each result has the JSON and the text that the command prints, and `result` may be
 * NULL for those that write files. A `config` is a path, or JSON if it starts with "{". The option
 * `overrides` is a list of what --set takes, such as ["training.epochs=5"]. */

/** Options: resume, weights, tensorboard, overrides. A run that is cancelled is saved. */
lamina_status lamina_train(const char* config, const char* out, const char* options,
                           lamina_monitor* monitor, lamina_result** result);
/** As `lamina init`. The JSON's "config" is `out`, or if that is NULL the config itself. Options:
 * label, task, text, sequence, forecast, group, time, images, masks, targets, unlabelled, tiles,
 * pretrained, unfreeze, minutes, threads, overrides. */
lamina_status lamina_propose(const char* data, const char* out, const char* options,
                             lamina_monitor* monitor, lamina_result** result);
/** `config` may be a model too. Options: layers, workspace, weights, data, overrides. */
lamina_status lamina_validate(const char* config, const char* options, lamina_monitor* monitor,
                              lamina_result** result);
/** Once begun, it is not cancelled. Options: input, task, dtype, weights_only, with_preprocessing,
 * mirrored. */
lamina_status lamina_convert(const char* in, const char* out, const char* options,
                             lamina_monitor* monitor, lamina_result** result);
lamina_status lamina_info(lamina_result** result);
/** JSON only. */
lamina_status lamina_schema(lamina_result** result);

/* lamina_propose and lamina_train for a table in memory. Neither writes a file. */

/** Options: label, task, text, sequence, forecast, group, time, threads, overrides; and numeric and
 * categorical, which list the columns whose cells need not decide their kind. */
lamina_status lamina_propose_rows(const lamina_rows* rows, const char* options,
                                  lamina_monitor* monitor, lamina_result** result);
/** The rows stand for the file of the config's `data.train`. There is no model before the run has
 * finished, so cancelling always gives LAMINA_CANCELLED. Option: overrides. */
lamina_status lamina_train_rows(const char* config, const lamina_rows* rows, const char* options,
                                lamina_monitor* monitor, lamina_result** result,
                                lamina_network** network);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming) */

#endif
