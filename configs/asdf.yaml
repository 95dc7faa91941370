asdf: {}
