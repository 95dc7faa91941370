# The small grid that bench.py runs on synthetic voices when it is given no data.
out: runs/demo
attacks: [fgsm, pgd]
defenses: [none, qt, ms, fc_o_k]
