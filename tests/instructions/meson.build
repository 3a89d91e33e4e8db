# For `./run instructions`.
executable('paths', 'paths.c', dependencies: unchecked_rota_dep)
