# What bench.py runs on synthetic voices when it is given no data.
out: runs/demo
attacks: [pgd, auto]
defenses: [none, fc_o_k]
limit: 12
