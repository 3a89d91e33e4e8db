foreach layer : ['os', 'context', 'pool', 'scheduler', 'task', 'sync', 'parallel', 'io', 'observe']
  subdir(layer)
endforeach
