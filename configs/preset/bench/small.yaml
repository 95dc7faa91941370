# Twenty short utterances and short searches, for two cores. The small tables build on it.
limit: 20
max_seconds: 3.5
batch_size: 10
attack:
  fgsm: {eot_draws: 5}
  pgd: {eot_draws: 5}
  cw2: {rounds: 3, steps: 100, c: 0.01, rate: 0.0002, final_rate: 0.00001}
  fakebob: {iterations: 50}
  siren: {epochs: 1}
