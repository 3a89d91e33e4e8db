sources += files(
  'choice.c',
  'guest.c',
  'overdue.c',
  'polling.c',
  'resident.c',
  'search.c',
  'seat.c',
  'slots.c',
  'spares.c',
  'spreading.c',
  'suspend.c',
  'timeouts.c',
  'watch.c',
  'worker.c',
)

# Test builds compile this one again, with a call of check.c.
pool_source = files('pool.c')
pool_check_source = files('check.c')
