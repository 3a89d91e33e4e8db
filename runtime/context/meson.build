sources += files(
  'block_cache.c',
  'callout.c',
  'event.c',
  'event_many.c',
  'permit.c',
  'registry.c',
  'report.c',
  'spin.c',
  'strand.c',
  'thread.c',
  'wait_list.c',
  'waiter.c',
)
