queue_sources = files(
  'base/heap.c',
  'base/histogram.c',
  'deque.c',
  'fifo.c',
  'fork_stack.c',
  'group.c',
  'visit.c',
)
sources += queue_sources
