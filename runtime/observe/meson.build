sources += files(
  'dump.c',
  'stats.c',
  'text.c',
  'trace.c',
)

gdb_script = files('rota-gdb.py')
install_data(gdb_script, install_dir: get_option('datadir') / 'rota')
