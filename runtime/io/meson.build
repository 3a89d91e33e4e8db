sources += files(
  'loop.c',
  'loop_event.c',
  'loop_reply.c',
)
