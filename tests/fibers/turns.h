/* Two tasks on one thread, each of which runs while the other waits. */
#ifndef ROTA_TESTS_FIBERS_TURNS_H
#define ROTA_TESTS_FIBERS_TURNS_H

#include <rota/rota.h>

ROTA_BEGIN_DECLS

enum turn { FIRST, SECOND };

/* Runs `act(FIRST)` as a task of `scene.scheduler` up to its let_other_run(), then `act(SECOND)` up
 * to the same, then the rest of each in that order. It does so for every way in which the first can
 * wait. */
void take_turns(void (*act)(enum turn));
void let_other_run(enum turn own);

rota_token *token_of(enum turn turn); /* that the task was started with */

ROTA_END_DECLS

#endif
