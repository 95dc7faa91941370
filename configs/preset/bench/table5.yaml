# SEC4SR's Table 5 at its published size: Table 4, targeted.
preset: table4
targeted: true
