# Removes the weakest components until the decision changes; sees decisions only and has no budget.
type: asr_sr_bench.attacks.kenansville:Kenansville
form: fft  # fft or ssa
steps: 15  # bisections, one query each
max_window: 3000  # ssa's window is a twentieth of the utterance, up to this
