sources += files(
  'dump.c',
  'stats.c',
  'text.c',
  'trace.c',
)
