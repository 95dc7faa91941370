# Table 5 for two cores.
preset: table4_small
targeted: true
attack:
  kenansville: {form: fft}
