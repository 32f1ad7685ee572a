"""Thread pools whose workers all wait for the results of tasks in the pool's own queue."""

from collections.abc import Callable, Iterable, Iterator

from sa.errors import Damaged
from sa.oops.java_maps import map_entries
from sa.oops.objects import JavaObject
from sa.stacks.object_fields import ObjectFields
from sa.stacks.results import ObjectRef, QueuedTask, ThreadStack

_FUTURE = "java.util.concurrent.CompletableFuture$"
_SIGNALLER = f"{_FUTURE}Signaller"  # on which a thread parks until a future is complete
_ANY_OF = ("Or", "AnyOf")  # stages that another future may complete as well
_MAX_TASKS, _MAX_TASKS_IN_PAUSE = 200_000, 5_000
_BETWEEN_LOOKS = 500  # tasks
_MAX_STAGES = 10_000
_PARKING_FRAMES = 12  # a virtual thread parks through more of them than a platform thread


def awaits_future(thread: ThreadStack) -> bool:
    if not thread.awaits or not (name := thread.awaits.object.class_name):
        return False
    return name == _SIGNALLER or any(
        frame.name == "awaitDone" and frame.class_name == "java.util.concurrent.FutureTask"
        for frame in thread.frames[:_PARKING_FRAMES]
    )


def mark_starved_workers(
    fields: ObjectFields, threads: list[ThreadStack], pool_of: Callable[[ThreadStack], int]
) -> None:
    """Set `queued_task`. `threads` are those that wait for a future which nobody is running."""
    waiting = {thread.object_address: thread for thread in threads}
    seen: set[int | None] = set()
    for thread in threads:
        if thread.object_address in seen or not (pool := pool_of(thread)):
            continue
        members = fields.ref(pool, "workers", "map")
        entries = map_entries(JavaObject(fields.vm, members)) if members else []
        workers = {fields.ref(worker.address, "thread") for worker, _ in entries if worker}
        seen |= workers
        if workers and workers <= waiting.keys():
            _mark(fields, pool, [waiting[each] for each in workers])


def _mark(fields: ObjectFields, pool: int, workers: list[ThreadStack]) -> None:
    awaited = {each: each.awaits.object.address for each in workers if each.awaits}
    wanted, found = set(awaited.values()), {}
    limit = _MAX_TASKS_IN_PAUSE if fields.vm.target.is_paused else _MAX_TASKS
    for position, task in enumerate(_queued(fields, fields.ref(pool, "workQueue")), 1):
        if position % _BETWEEN_LOOKS == 0:
            if position > limit:
                raise Damaged(f"the queue of a pool is longer than the limit of {limit:,} tasks")
            if any(
                fields.ref(it.object_address or 0, "parkBlocker") != awaited[it] for it in workers
            ):
                return  # it has got its result
        for blocker in wanted.intersection(_released_by(fields, task)):
            found[blocker] = QueuedTask(_ref(fields, pool), _ref(fields, task), position)
        if len(found) == len(wanted):
            for worker, blocker in awaited.items():
                worker.queued_task = found[blocker]
            return


def _ref(fields: ObjectFields, address: int) -> ObjectRef:
    return ObjectRef(address, fields.klass(address).name)


def _queued(fields: ObjectFields, queue: int) -> Iterable[int]:
    """The JDK's queues are linked lists or arrays. An array is taken from its head on."""
    if first := fields.ref(queue, "head") or fields.ref(queue, "first"):
        nodes = fields.chain(first, "next", 2 * _MAX_TASKS)
        return filter(None, (fields.ref(node, "item") for node in nodes))
    if ring := fields.ref(queue, "items"):
        return fields.elements(ring, fields.number(queue, "takeIndex"))
    heap = fields.ref(queue, "queue")
    return fields.elements(heap) if heap and fields.klass(heap).name.startswith("[L") else []


def _released_by(fields: ObjectFields, task: int) -> Iterator[int]:
    """The objects on which threads park until this task has run."""
    yield task
    name = fields.klass(task).name
    if name.endswith("$QueueingFuture"):
        yield fields.ref(task, "task")
    futures = [fields.ref(task, "dep")] if name.startswith(_FUTURE) else []
    for future in futures:
        for stage in fields.chain(fields.ref(future, "stack"), "next", _MAX_STAGES):
            yield stage
            stage = fields.ref(stage, "base") or stage  # for the second of two futures
            is_sole_cause = not fields.klass(stage).name.removeprefix(_FUTURE).startswith(_ANY_OF)
            later = fields.ref(stage, "dep") if is_sole_cause else 0
            if later and later not in futures and len(futures) < _MAX_STAGES:
                futures.append(later)
