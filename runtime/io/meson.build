sources += files(
  'loop.c',
  'loop_close.c',
  'loop_event.c',
  'loop_reply.c',
)
