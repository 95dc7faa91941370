# A small grid of fast attacks and simple defenses.
out: runs/demo
attacks: [fgsm, pgd]
defenses: [none, qt, ms, fc_o_k]
