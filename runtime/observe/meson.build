sources += files(
  'stats.c',
  'text.c',
  'trace.c',
)
