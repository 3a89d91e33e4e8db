sources += files(
  'agent.c',
  'channel.c',
  'channel_wait.c',
  'condition.c',
  'mutex.c',
  'pipeline.c',
  'rwlock.c',
  'select.c',
  'semaphore.c',
)
