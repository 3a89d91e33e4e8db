os_sources = files(
  'cgroup.c',
  'descriptors.c',
  'files.c',
  'generation.c',
  'guards.c',
  'inspect.c',
  'lock.c',
  'memory.c',
  'placement.c',
  'sleep.c',
  'stack.c',
  'stack_memory.c',
  'thread.c',
)
sources += os_sources
# Apart, since some tests compile the others with a C header forced in.
switch_source = files('switch.S')
