/** @file
 * Pipelines: a stream of items through parallel and serial stages, in bounded memory.
 */
#ifndef ROTA_PIPELINE_H
#define ROTA_PIPELINE_H

#include <rota/base.h>

ROTA_BEGIN_DECLS

#define ROTA_MAX_PIPELINE_ITEMS 65536          /**< The most items under way. */
#define ROTA_MAX_PIPELINE_ITEM_SIZE 1073741824 /**< The largest item, in bytes. */
#define ROTA_MAX_PIPELINE_STAGES 1024          /**< The most stages. */

/** Works on an item in place. Returns 0 or an error. */
typedef int (*rota_stage_fn)(void *item, void *arg);

/** One step of a pipeline. */
typedef struct {
  rota_stage_fn fn; /**< Gets each item, and the pipeline's `arg`. */
  /** True: any number of items at once. False: one at a time, in the order of the source. */
  bool parallel;
} rota_stage;

/** What a pipeline does, and where. */
typedef struct {
  size_t item_size; /**< Not 0. The pipeline owns the items, aligned as by malloc. */
  /** Fills in the next item, one call at a time. Returns 0, ROTA_ECLOSED at the end of the input
   * (as rota_channel_receive() does), or an error. What the item held before is unspecified. */
  rota_stage_fn source;
  const rota_stage *stages; /**< What each item then goes through. */
  size_t stage_count;       /**< Not 0. */
  /** May be NULL. Called once for each item that the source made, after its last stage or when
   * the pipeline stops early. Calls may overlap. */
  void (*cleanup)(void *item, void *arg);
  void *arg; /**< For all of these functions. */
  /** How many items the source may be ahead of the oldest unfinished one. 0: four for each CPU. */
  size_t max_items;
  rota_executor *executor; /**< NULL: the current scheduler. Its own task may be the caller. */
  rota_token *token;       /**< NULL: it follows the cancellation of the running task. */
  uint64_t reserved[4];    /**< Zero. */
} rota_pipeline;

/**
 * Runs the pipeline until its input ends, and waits for it. Every call starts in the caller's
 * floating-point mode. An item that waits at a serial stage holds no thread. After a stage's error
 * or a cancellation no more calls start, and the running ones can poll rota_is_canceled(). After
 * the source's error, the items that it has made are finished first.
 * @return 0; the first error of a stage, else ROTA_ECANCELED, else the source's error; ROTA_ENOMEM;
 * ROTA_EDEADLOCK if it is for a loop that waits for the caller; or the error with which the
 * executor refused it. A full queue refuses none.
 */
ROTA_API ROTA_CHECK_RESULT int rota_pipeline_run(const rota_pipeline *pipeline);

ROTA_END_DECLS

#endif
