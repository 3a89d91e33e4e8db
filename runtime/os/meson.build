os_sources = files(
  'cgroup.c',
  'files.c',
  'generation.c',
  'guards.c',
  'inspect.c',
  'lock.c',
  'memory.c',
  'placement.c',
  'sleep.c',
  'thread.c',
)
sources += os_sources
