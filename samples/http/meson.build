http_server = executable('http_server', files('connection.c', 'main.c', 'primes.c'), dependencies: sample_dep)

# ThreadSanitizer allows about 8,000 fibers, and each takes it much time and memory.
connections = sanitizers.contains('thread') ? '1000' : '10000'
test('http_server', python, args: [files('check.py'), http_server, connections], suite: 'samples', timeout: 300)
