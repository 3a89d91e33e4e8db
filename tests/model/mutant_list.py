"""The mutants. Each names a function, and a snippet that occurs once in it; white space does not
count. `weaken` gives the atomic call that starts there another ordering, and `change` replaces it.
"""

from typing import NamedTuple


class Mutant(NamedTuple):
    scenarios: str  # the prefix of those that must catch it
    file: str
    function: str
    old: str
    new: str = ""
    order: str = ""

    @property
    def name(self):
        return f"{self.file} {self.function}: {self.old} -> {self.order or self.new or 'nothing'}"


def weaken(function, call, order="relaxed"):
    return function, call, "", order


def change(function, old, new=""):
    return function, old, new, ""


BY_SCENARIOS_AND_FILE = {
    ("deque_", "groups/deque.h"): [
        weaken("deque_append", "atomic_store"),
        weaken("deque_reclaim", "atomic_store", "release"),
        weaken("deque_top", "atomic_load", "acquire"),
        change("deque_reclaim", "deque->guard", "1"),
    ],
    ("deque_", "groups/deque.c"): [
        weaken("read_oldest", "atomic_load(&deque->bottom", "acquire"),
        weaken("read_oldest", "atomic_load(&deque->ring"),
        weaken("read_oldest", "atomic_fetch_sub"),
        weaken("switch_ring", "atomic_exchange"),
        weaken("switch_ring", "atomic_load", "acquire"),
        change("switch_ring", "atomic_load(&deque->readers) == 0", "true"),
        change("rota__deque_contend", "set_wide(deque, false)", "(void)0"),
        change("rota__deque_contend", "older_jobs > 0", "older_jobs >= 0"),
        weaken("rota__deque_extract", "atomic_store"),
    ],
    ("fifo_", "groups/fifo.h"): [
        weaken("fifo_publish", "atomic_compare_exchange"),
        weaken("fifo_take", "atomic_load"),
        weaken("fifo_reserve_in_place", "atomic_fetch_add"),
    ],
    ("fifo_", "groups/fifo.c"): [
        weaken("rota__fifo_extend", "atomic_compare_exchange"),
        weaken("rota__fifo_seek", "atomic_load"),
        weaken("rota__fifo_segment_release", "atomic_fetch_sub"),
        weaken("keep_as_spare", "atomic_exchange"),
        change("await_or_revoke", "atomic_fetch_sub(&fifo->head->holders, 1)", "(void)0"),
        change("leave_head", "holders, 1) == 1", "holders, 1) >= 1"),
        change("rota__fifo_trim", "atomic_compare_exchange_strong(&fifo->tail, &tail, 0)",
               "(atomic_store(&fifo->tail, 0), true)"),
        change("rota__fifo_is_empty", "done == atomic_load(&fifo->cells_done)", "true"),
        change("rota__fifo_is_empty", "position == atomic_load(&fifo->position)", "true"),
    ],
    ("group_", "groups/group.h"): [
        weaken("group_offer", "atomic_load", "acquire"),
        weaken("group_release", "atomic_fetch_sub"),
    ],
    ("group_", "groups/group.c"): [
        change("rota__group_unlist", "!rota__fifo_is_empty(&group->fifo)", "false"),
        weaken("leave_order", "atomic_fetch_sub", "acq_rel"),
    ],
    ("group_", "groups/visit.c"): [
        change("rota__visit_pause", "!rota__fifo_is_empty(&group->fifo)", "false"),
        weaken("rota__visit_pause", "atomic_fetch_sub"),
        change("take_place", "group_is_saturated(group, state)", "false"),
        weaken("try_to_consume", "atomic_exchange"),
        weaken("stop_consuming", "atomic_store"),
    ],
    ("group_", "groups/base/inbox.h"): [weaken("inbox_push", "atomic_compare_exchange")],
    ("pool_", "groups/deque.h"): [weaken("deque_flush", "atomic_store", "release")],
    ("pool_", "runtime/pool/pool.h"): [weaken("pool_notify", "atomic_load", "acquire")],
    ("pool_", "runtime/pool.c"): [
        change("dispatch", "while (publish(pool))", "while (publish(pool) && false)"),
        weaken("set_flags", "atomic_fetch_xor", "acq_rel"),
    ],
    ("pool_", "runtime/relay.h"): [
        change("relay_lock_or_delegate", "return relay_try_lock(relay)", "return false"),
        change("relay_unlock", "atomic_fetch_add(&relay->note, 0)", "load_relaxed(&relay->note)"),
    ],
    ("pool_", "runtime/group.c"): [
        weaken("enqueue", "atomic_load", "acquire"),
    ],
    ("pool_", "runtime/worker.c"): [
        change("run_tasks", "rota__pool_poke(pool)", "(void)0"),
        change("rest", "seats_victims(&pool->seats).count > 0", "false"),
        change("sleep_until", "list_is_linked(&worker->seat->link)", "true"),
    ],
    ("pool_", "runtime/pool/seat.h"): [
        weaken("seats_victims", "atomic_load(&seats->victim_count"),
        weaken("victim_at", "atomic_load"),
    ],
    ("slot_", "runtime/suspend.c"): [change("rota__pool_wake", "rota__pool_poke(pool);")],
    ("slot_", "runtime/seat.c"): [
        change("rota__seat_withdraw", "seat_has_jobs(seat)", "false"),
    ],
    ("slot_", "runtime/group.c"): [change("refuse_as_full", "!is_full(&group->queue)", "false")],
    ("slot_frees_room", "groups/group.c"): [
        change("rota__group_count_out", "group->hooks->has_room(group)", "(void)0"),
    ],
    ("slot_", "runtime/permit.c"): [weaken("rota_context_unblock", "atomic_compare_exchange")],
    ("worker_", "runtime/pool.c"): [
        change("displace_searcher", "pool->displaced += took;"),
        change("rota__pool_stop_searching", "pool->displaced -= !has_slot;"),
        change("supply_worker", "pool->displaced > 0", "false"),
        change("supply_worker", "pool->displaced--;"),
        change("can_start_worker", "pool->in_hook == 0", "true"),
        change("can_expect_worker", "pool->in_hook > 0", "false"),
        change("can_expect_worker", "&& uv_hrtime() < pool->hooks_due"),
        change("assign_slots", "unserved && can_supply_worker(pool)", "unserved"),
    ],
    ("worker_", "runtime/worker.c"): [
        change("work", "|| rota__pool_stop_searching(pool)"),
        change("rota__worker_failed", "rota__pool_stop_searching(pool)", "0"),
        change("rota__worker_enters_hook", "rota__pool_stop_searching(pool)", "0"),
        change("rota__worker_run", "pool->in_hook--;"),
        change("rota__worker_run", "pool->displaced++;"),
    ],
    ("worker_", "runtime/thread.c"): [
        change("thread_main", "rota__worker_enters_hook(&scheduler->pool)", "(void)0"),
    ],
    ("join_", "runtime/task/join.h"): [weaken("join_is_done", "atomic_load")],
    ("join_", "runtime/task/join.c"): [
        weaken("rota__join_finish", "atomic_fetch_sub", "acquire"),
        weaken("rota__join_finish", "atomic_fetch_sub", "release"),
        change("rota__join_await", "+ 2 * own_count != 0", "|| true"),
    ],
    ("stack_", "runtime/fork_stack.c"): [
        change("rota__fork_stack_steal", "atomic_exchange(&stack->has_thief, true)", "false"),
        change("rota__fork_stack_steal", "theft == NONE_HIDDEN", "theft != STOLEN"),
        change("take_oldest", "&& may_take(stack, join)"),
        change("take_oldest", "|| takes != exists"),
        change("rota__fork_stack_reclaim", "store_relaxed(&stack->next, fork + 1);"),
        # What a compiler may do if the last store there is relaxed. The checker keeps their order.
        change("rota__fork_stack_release", "store_relaxed(&stack->next, fork);",
               "store_relaxed(&stack->oldest, (uintptr_t)fork);"
               "store_relaxed(&stack->next, fork); return;"),
    ],
    ("inline_", "include/rota/inline.h"): [
        weaken("rota_inline_invoke", "__atomic_store_n(&forks->next, record + 1"),
        weaken("rota_inline_invoke", "__atomic_store_n(&forks->next, record,"),
        change("rota_inline_invoke", "(uintptr_t)record >= __atomic_load_n(&forks->limit,",
               "(uintptr_t)record == __atomic_load_n(&forks->limit,"),
    ],
    ("inline_", "runtime/fork_stack.c"): [
        change("take_oldest", "rota__os_fence_all_threads();"),
        weaken("take_oldest", "atomic_load_explicit"),
        change("rota__fork_stack_steal", "theft == NONE_HIDDEN", "theft != THWARTED"),
        change("rota__fork_stack_release", "store_relaxed(&fork->join.state, 0);"),
    ],
    ("event_", "runtime/waiter.c"): [
        weaken("rota__waiter_wake", "atomic_exchange"),
        change("sleep_until_woken", "uv_sem_wait(wakeup);"),
    ],
    ("event_", "runtime/event.c"): [
        weaken("change", "atomic_compare_exchange"),
        weaken("has_been_set", "atomic_load"),
        change("listen_since", "listening = !was_set_since(state, before)", "listening = true"),
        change("rota__event_wait_until", "rota__event_unlisten(event, &node)", "(void)0"),
        change("rota__event_unlisten", "!event->waiters.first", "true"),
    ],
    ("event_", "runtime/event_many.c"): [
        change("rota__joint_update", "wait->unset + 1", "wait->unset"),
        change("wait_any", "!waiter_claim(&waiter, outcome)", "false"),
    ],
    ("task_", "runtime/task/finish.c"): [
        weaken("publish", "atomic_exchange", "acquire"),
        weaken("rota__task_add_listener", "atomic_compare_exchange", "acquire"),
        change("rota__task_listen", "return word != TASK_ENDED", "return true"),
        weaken("child_ended", "atomic_fetch_sub"),
    ],
    ("task_", "runtime/task/start.c"): [
        change("rota_task_cancel",
               "atomic_compare_exchange_strong(&task->stage, &stage, TASK_CANCELED)",
               "(atomic_load(&task->stage) == stage && (task->stage = TASK_CANCELED, true))"),
    ],
    ("shutdown_", "runtime/pool.c"): [
        change("try_to_close", "!has_work(pool)", "true"),
        change("try_to_close", "atomic_load(&pool->holds) == 0", "true"),
        change("try_to_close", "pool->active > 0 || pool->seats.occupied > pool->idle_count",
               "false"),
        change("rota__pool_keep_open", "atomic_fetch_and(&pool->state, ~POOL_CLOSING)",
               "atomic_load(&pool->state)"),
    ],
    ("shutdown_", "runtime/group.c"): [change("enqueue", "state & POOL_NOT_OPEN", "false")],
    ("shutdown_", "runtime/scheduler.c"): [
        weaken("rota__scheduler_hold", "atomic_load", "acquire"),
        change("rota__scheduler_count_up", "!is_own_task(scheduler)", "false"),
        change("rota__scheduler_unhold", "rota__pool_poke(&scheduler->pool)", "(void)0"),
        weaken("rota__scheduler_unretain", "atomic_fetch_sub"),
    ],
    ("shutdown_", "runtime/monitor.c"): [
        change("monitor_main", "(void)atomic_exchange(&monitor.kicked, false);"),
    ],
}

MUTANTS = [Mutant(*place, *edit)
           for place, edits in BY_SCENARIOS_AND_FILE.items() for edit in edits]
