generation: {}
