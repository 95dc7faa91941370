# No attack: clean accuracy alone.
type: asr_sr_bench.attacks.base:NoAttack
