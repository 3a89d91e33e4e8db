tour_sources = files('data_tours.c', 'io_tours.c', 'scheduler_tours.c', 'task_tours.c', 'tour.c', 'wait_tours.c')
tours = static_library('tours', tour_sources, include_directories: private_includes, dependencies: [cmocka, libuv])

soak = executable('soak', 'soak.c', link_with: tours, dependencies: test_support_dep)
test('soak', soak, args: '3s', suite: 'soak', timeout: 300)

python = find_program('python3')
names_whole_api = [files('names_whole_api.py'), meson.project_source_root() / 'include/rota']
test(
  'tours_call_whole_api',
  python,
  args: [names_whole_api, 'NAME[(]', tour_sources, files('soak.c')],
  suite: 'soak',
)
