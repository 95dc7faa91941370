# A noise floor in front of any model: what lies under it is replaced by one fixed noise. Train with it.
type: asr_sr_bench.defenses.floor:NoiseFloor
sigma: 0.01  # the deviation of white noise at the floor; full scale is 1
